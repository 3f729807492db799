// Address handles and multicast groups: where datagrams go.
#pragma once

#include "rxe/ah.h"
#include "verbs_provider/verbs/handle_of.h"

namespace urxe::provider {

class AhHandle final : public ObjectHandle<AhHandle, Ah, ibv_ah> {
public:
    static constexpr std::string_view name = "AH";
    using ObjectHandle::ObjectHandle;
};

}  // namespace urxe::provider
