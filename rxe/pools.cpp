#include "rxe/pools.h"

#include "rxe/memory/fmr.h"
#include "rxe/multicast.h"

namespace urxe {

Pools::Pools(PerKind<PoolUsage>& usage, IndexSpace& qp_numbers, IndexSpace& srq_numbers,
             IndexSpace& keys)
    : Pool<Context>(usage[index_of(Kind::uc)]),
      Pool<Pd>(usage[index_of(Kind::pd)]),
      Pool<Ah>(usage[index_of(Kind::ah)]),
      Pool<Srq>(usage[index_of(Kind::srq)], &srq_numbers),
      Pool<Qp>(usage[index_of(Kind::qp)], &qp_numbers),
      Pool<Cq>(usage[index_of(Kind::cq)]),
      Pool<Mr>(usage[index_of(Kind::mr)], &keys),
      Pool<Fmr>(usage[index_of(Kind::fmr)], &keys),
      Pool<Mw>(usage[index_of(Kind::mw)], &keys),
      Pool<McElement>(usage[index_of(Kind::mc_elem)]),
      groups_(usage[index_of(Kind::mc_grp)]) {}

PoolBase& Pools::of(Kind kind) {
    switch (kind) {
        case Kind::uc: return of<Context>();
        case Kind::pd: return of<Pd>();
        case Kind::ah: return of<Ah>();
        case Kind::srq: return of<Srq>();
        case Kind::qp: return of<Qp>();
        case Kind::cq: return of<Cq>();
        case Kind::mr: return of<Mr>();
        case Kind::fmr: return of<Fmr>();
        case Kind::mw: return of<Mw>();
        default: assert(kind == Kind::mc_elem); return of<McElement>();
    }
}

}  // namespace urxe
