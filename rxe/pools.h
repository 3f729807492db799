// The device's pools, one for each kind of object.
#pragma once

#include "pool/pool.h"
#include "rxe/gid.h"

namespace urxe {

class Ah;
class Context;
class Cq;
class Fmr;
class McElement;
class McGroup;
class Mr;
class Mw;
class Pd;
class Qp;
class Srq;

class Pools : Pool<Context>,
              Pool<Pd>,
              Pool<Ah>,
              Pool<Srq>,
              Pool<Qp>,
              Pool<Cq>,
              Pool<Mr>,
              Pool<Fmr>,
              Pool<Mw>,
              Pool<McElement> {
public:
    Pools(PerKind<PoolUsage>& usage, IndexSpace& qp_numbers, IndexSpace& srq_numbers,
          IndexSpace& keys);

    template <class T>
    Pool<T>& of() {
        return *this;
    }
    template <class T>
    [[nodiscard]] const Pool<T>& of() const {
        return *this;
    }
    // Any kind but mc_grp.
    PoolBase& of(Kind kind);
    KeyedPool<McGroup, Gid>& groups() { return groups_; }

private:
    KeyedPool<McGroup, Gid> groups_;
};

}  // namespace urxe
