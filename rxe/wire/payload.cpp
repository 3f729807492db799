#include "rxe/wire/payload.h"

#include <cstring>

namespace urxe {

void Payload::copy_to(MutableBytes target) {
    while (!target.empty()) {
        const Bytes piece = take(target.size());
        std::memmove(target.data(), piece.data(), piece.size());
        target = target.subspan(piece.size());
    }
}

}  // namespace urxe
