// Polling an extended CQ: one completion at a time, whose fields the program asks for.
#include "verbs_provider/verbs/cq.h"

#include <chrono>

namespace urxe::provider {
namespace {

// How many completions it took: one or none.
int take(CqHandle& cq) {
    if (cq.poll(std::span(&cq.current, 1)) == 0) {
        return 0;
    }
    cq.wr_id = cq.current.wc.wr_id;
    cq.status = cq.current.wc.status;
    return 1;
}

Result<int> take_first(CqHandle& cq, const ibv_poll_cq_attr* attributes) {
    if (attributes != nullptr && attributes->comp_mask != 0) [[unlikely]] {
        return fail(EINVAL, "comp_mask is {:#x}, not 0", attributes->comp_mask);
    }
    std::unique_lock lock(cq.polling);
    const int taken = take(cq);
    if (taken != 0) {
        lock.release();  // until ibv_end_poll
    }
    return taken;
}

// This does not drive the links: the next ibv_start_poll does.
Result<int> take_next(CqHandle& cq) {
    return cq.object->empty() ? 0 : take(cq);
}

// An empty CQ gives ENOENT, which is no mistake and is not logged.
int to_errno(int taken) {
    if (taken == 0) {
        return ENOENT;
    }
    return taken > 0 ? 0 : -taken;
}

template <class T, auto field>
T read(ibv_cq_ex* cq) {
    return CqHandle::of(*cq).current.wc.*field;
}

std::uint64_t read_timestamp(ibv_cq_ex* cq) {
    return CqHandle::of(*cq).current.timestamp;
}

std::uint64_t read_wallclock(ibv_cq_ex* cq) {
    const Duration offset =
        std::chrono::system_clock::now().time_since_epoch() - Engine::now().time_since_epoch();
    return read_timestamp(cq) + offset.count();
}

}  // namespace

void add_extended_polling(ibv_cq_ex& cq) {
    cq.start_poll = [](ibv_cq_ex* self, ibv_poll_cq_attr* attributes) {
        return to_errno(c_verb<"ibv_start_poll", take_first, VerbKind::data>(self, attributes));
    };
    cq.next_poll = [](ibv_cq_ex* self) {
        return to_errno(c_verb<"ibv_next_poll", take_next, VerbKind::data>(self));
    };
    cq.end_poll = [](ibv_cq_ex* self) { CqHandle::of(*self).polling.unlock(); };

    cq.read_opcode = read<ibv_wc_opcode, &ibv_wc::opcode>;
    cq.read_vendor_err = read<std::uint32_t, &ibv_wc::vendor_err>;
    cq.read_byte_len = read<std::uint32_t, &ibv_wc::byte_len>;
    cq.read_imm_data = read<__be32, &ibv_wc::imm_data>;
    cq.read_qp_num = read<std::uint32_t, &ibv_wc::qp_num>;
    cq.read_src_qp = read<std::uint32_t, &ibv_wc::src_qp>;
    cq.read_wc_flags = read<unsigned, &ibv_wc::wc_flags>;
    cq.read_slid = read<std::uint32_t, &ibv_wc::slid>;
    cq.read_sl = read<std::uint8_t, &ibv_wc::sl>;
    cq.read_dlid_path_bits = read<std::uint8_t, &ibv_wc::dlid_path_bits>;
    cq.read_completion_ts = read_timestamp;
    cq.read_completion_wallclock_ns = read_wallclock;
}

}  // namespace urxe::provider
