// Intrusive lists whose members leave by themselves when they die.
#pragma once

#include <boost/intrusive/list.hpp>

namespace urxe {

using ListHook =
    boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <class T>
class List : public boost::intrusive::list<T, boost::intrusive::constant_time_size<false>> {
public:
    // One comparison, where Boost's makes two: each poll asks several lists.
    [[nodiscard]] bool empty() const { return this->begin() == this->end(); }
};

}  // namespace urxe
