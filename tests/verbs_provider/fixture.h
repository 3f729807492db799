// Verbs objects that free themselves, and connections made of them. All of it throws where it
// fails, so that threads and forked children can use it too.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <source_location>
#include <span>
#include <string_view>

namespace urxe::test {

using Where = std::source_location;

void need(bool condition, Where where = Where::current());
// Gives up after half a minute.
void wait_until(const std::function<bool()>& condition, Where where = Where::current());

struct Free {
    void operator()(ibv_context* context) const { ibv_close_device(context); }
    void operator()(ibv_pd* pd) const { ibv_dealloc_pd(pd); }
    void operator()(ibv_td* td) const { ibv_dealloc_td(td); }
    void operator()(ibv_mr* mr) const { ibv_dereg_mr(mr); }
    void operator()(ibv_mw* mw) const { ibv_dealloc_mw(mw); }
    void operator()(ibv_dm* dm) const { ibv_free_dm(dm); }
    void operator()(ibv_ah* ah) const { ibv_destroy_ah(ah); }
    void operator()(ibv_comp_channel* channel) const { ibv_destroy_comp_channel(channel); }
    void operator()(ibv_cq* cq) const { ibv_destroy_cq(cq); }
    void operator()(ibv_srq* srq) const { ibv_destroy_srq(srq); }
    void operator()(ibv_qp* qp) const { ibv_destroy_qp(qp); }
    void operator()(ibv_xrcd* xrcd) const { ibv_close_xrcd(xrcd); }
};
template <class T>
using Owned = std::unique_ptr<T, Free>;

template <class T>
Owned<T> own(T* made, Where where = Where::current()) {
    need(made != nullptr, where);
    return Owned<T>(made);
}

// The errno of a creation that must fail, or 0.
int refusal(const void* made);

inline constexpr std::size_t page = 4096;
inline constexpr unsigned all_rights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                       IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
inline constexpr std::uint32_t qkey = 0x1234;

// Zeroed pages of their own.
class Memory {
public:
    explicit Memory(std::size_t size = 16 * page);
    Memory(const Memory&) = delete;
    Memory& operator=(const Memory&) = delete;
    ~Memory();

    [[nodiscard]] char* data() const { return bytes_.data(); }
    [[nodiscard]] std::size_t size() const { return bytes_.size(); }
    [[nodiscard]] std::uint64_t address(std::size_t offset = 0) const {
        return reinterpret_cast<std::uintptr_t>(data()) + offset;
    }
    void put(std::string_view text, std::size_t offset = 0) const;
    [[nodiscard]] std::string_view get(std::size_t length, std::size_t offset = 0) const {
        return {data() + offset, length};
    }

private:
    std::span<char> bytes_;
};

Owned<ibv_context> open_device();
ibv_ah_attr local_address(ibv_context* context);

// Takes a QP of any type as far as it goes. A UD QP needs no peer.
void connect(ibv_qp* qp, std::uint32_t peer = 0);
int move_to(ibv_qp* qp, ibv_qp_state state);
ibv_qp_state state_of(ibv_qp* qp);

ibv_wc next_completion(ibv_cq* cq, Where where = Where::current());
// Acknowledges it too.
ibv_async_event next_event(ibv_context* context, Where where = Where::current());
bool is_readable(int fd);

// One end of a connection, on a context of its own.
struct End {
    explicit End(ibv_qp_type type = IBV_QPT_RC);

    [[nodiscard]] ibv_qp_init_attr_ex qp_attributes(ibv_qp_type type = IBV_QPT_RC) const;
    [[nodiscard]] Owned<ibv_qp> create_qp(ibv_qp_init_attr_ex attributes) const;
    [[nodiscard]] ibv_sge sge(std::size_t length, std::size_t offset = 0) const;

    void post_receive(std::size_t length = page, std::size_t offset = 0) const;
    // Posts the request, signalled, with this one SGE.
    void post(ibv_send_wr wr, ibv_sge data) const;
    // These wait for the completion, and give its status.
    [[nodiscard]] ibv_wc_status run(const ibv_send_wr& wr, ibv_sge data = {}) const;
    [[nodiscard]] ibv_wc_status send(std::string_view text) const;
    [[nodiscard]] ibv_wc_status write(std::string_view text, std::uint64_t address,
                                      std::uint32_t rkey) const;
    [[nodiscard]] ibv_wc_status read(std::size_t length, std::uint64_t address,
                                     std::uint32_t rkey) const;

    Owned<ibv_context> context = open_device();
    Owned<ibv_pd> pd = own(ibv_alloc_pd(context.get()));
    Owned<ibv_comp_channel> channel = own(ibv_create_comp_channel(context.get()));
    Owned<ibv_cq> cq = own(ibv_create_cq(context.get(), 256, this, channel.get(), 0));
    Memory memory;
    Owned<ibv_mr> mr =
        own(ibv_reg_mr(pd.get(), memory.data(), memory.size(), all_rights | IBV_ACCESS_MW_BIND));
    Owned<ibv_qp> qp;
};

void connect(const End& one, const End& other);

struct Pair {
    explicit Pair(ibv_qp_type type = IBV_QPT_RC) : near(type), far(type) { connect(near, far); }

    End near;
    End far;
};

}  // namespace urxe::test
