/*
 * Direct verbs of urxe: fast registration, for which libibverbs has no calls.
 *
 * Link with -lurxe (pkg-config urxe). A call that returns a pointer gives NULL and sets errno when
 * it fails. One that returns int gives 0 or an errno value. All are thread-safe, and give
 * EOPNOTSUPP for an object of another provider's device.
 *
 * This interface only grows. A structure that the caller fills begins with comp_mask, which must be
 * 0: later releases add fields at the end, each with a bit there.
 *
 * Pages are given by their addresses in the calling process. They must be aligned to the page size,
 * 2^page_shift, and stay mapped as long as they are registered.
 */
#ifndef URXE_URXEDV_H
#define URXE_URXEDV_H

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Whether the device is urxe's. */
bool urxedv_is_supported(struct ibv_device* device);

struct urxedv_device_attr {
    uint32_t max_pages; /* in one FMR or fast-registration MR */
    uint32_t max_maps;  /* of an FMR between two unmaps */
    uint32_t min_page_shift;
    uint32_t max_page_shift;
};

/* Pass sizeof(*attr) as attr_size. Fields that the library does not know become 0. */
int urxedv_query_device(struct ibv_context* context, struct urxedv_device_attr* attr,
                        size_t attr_size);

/*
 * Fast memory regions: a call maps scattered pages under one key, without a work request.
 */

struct urxedv_fmr_attr {
    uint64_t comp_mask;
    uint32_t access; /* IBV_ACCESS_LOCAL_WRITE and IBV_ACCESS_REMOTE_* */
    uint32_t max_pages;
    uint32_t max_maps; /* between two unmaps */
    uint32_t page_shift;
};

/* Read-only, and allocated only by urxedv_alloc_fmr. */
struct urxedv_fmr {
    struct ibv_context* context;
    struct ibv_pd* pd;
    uint32_t lkey; /* both are valid while the FMR is mapped */
    uint32_t rkey;
};

struct urxedv_fmr* urxedv_alloc_fmr(struct ibv_pd* pd, const struct urxedv_fmr_attr* attr);

/*
 * Maps the pages in place of those that were mapped. The FMR gets new keys, and the old ones stop
 * working. Work requests name its first byte by iova. That byte is iova modulo the page size into
 * the first page, and the region runs to the end of the last.
 *
 * EINVAL for too many pages, a misaligned page, or more than max_maps maps since the last unmap.
 * EFAULT for a page that the process has not mapped with the FMR's rights. A failure changes
 * nothing.
 */
int urxedv_map_fmr(struct urxedv_fmr* fmr, const uint64_t* pages, size_t num_pages, uint64_t iova);

/* Unmaps all of the FMRs, or none. When it returns, no access through their keys is under way. */
int urxedv_unmap_fmrs(struct urxedv_fmr* const* fmrs, size_t num_fmrs);

/* EBUSY while the FMR is mapped. */
int urxedv_free_fmr(struct urxedv_fmr* fmr);

/*
 * Fast-registration MRs: a work request registers scattered pages, in order with the QP's other
 * requests. IBV_WR_LOCAL_INV, or a peer's IBV_WR_SEND_WITH_INV, ends the registration.
 */

/* The region grants nothing until it is registered. Free it with ibv_dereg_mr. */
struct ibv_mr* urxedv_alloc_fast_mr(struct ibv_pd* pd, uint32_t max_pages);

struct urxedv_reg_wr {
    uint64_t comp_mask;
    uint64_t wr_id;
    uint32_t send_flags; /* IBV_SEND_SIGNALED and IBV_SEND_FENCE */
    uint32_t access;     /* IBV_ACCESS_LOCAL_WRITE and IBV_ACCESS_REMOTE_* */
    struct ibv_mr* mr;
    uint32_t key; /* the new lkey and rkey; only the low byte may change: ibv_inc_rkey(mr->rkey) */
    uint32_t page_shift;
    const uint64_t* pages; /* copied before the call returns */
    size_t num_pages;
    uint64_t iova; /* as for urxedv_map_fmr */
    uint64_t length;
};

/* The opcode of a registration's completion. */
#define URXEDV_WC_REG_MR IBV_WC_DRIVER1

/*
 * Posts the registration to a QP's send queue, and sets the keys, addr and length of wr->mr to what
 * it will have. Requests that are posted later may use the key at once. If the MR is still
 * registered when the request's turn comes, or the pages do not fit, it completes with an error.
 */
int urxedv_post_reg_mr(struct ibv_qp* qp, const struct urxedv_reg_wr* wr);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
