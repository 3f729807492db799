// Which attributes each transition of a QP takes, and which values (IBA 11.2.4.2).
#pragma once

#include "base/error.h"
#include "rxe/port.h"
#include "rxe/profile.h"
#include "rxe/verbs.h"

namespace urxe {

// The mask without what does not apply to this type. Programs pass the masks of RC for XRC, and
// the kernel forgives that.
unsigned applicable_attributes(ibv_qp_type type, unsigned mask);

// Checks all but the address vector.
Status check_modification(ibv_qp_type type, ibv_qp_state from, const ibv_qp_attr& wanted,
                          unsigned mask, const Port& port, const Profile& profile);

// Copies the attributes that the mask names, except the state.
void copy_attributes(ibv_qp_attr& to, const ibv_qp_attr& from, unsigned mask);

}  // namespace urxe
