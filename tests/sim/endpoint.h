// The verbs as a test wants them: buffers, QPs with their CQs, and requests, each in one line.
#pragma once

#include "rxe/qp.h"
#include "tests/sim/must.h"
#include "tests/sim/network.h"

namespace urxe::sim {

inline constexpr unsigned remote_rights =
    IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
inline constexpr unsigned all_rights =
    remote_rights | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | access_flush_global;
inline constexpr std::uint8_t selectivity_range = 0;
inline constexpr std::uint32_t test_qkey = 0x11111111;

// Bytes in which a shift or a swap shows. At most 1 MiB.
std::string noise(std::size_t size, std::uint32_t variant = 0);

struct Remote {
    std::uint64_t address = 0;
    MemoryKey key;
};

// Registered memory.
class Buffer {
public:
    Buffer(Pd& pd, std::string content, unsigned access = all_rights);
    Buffer(Pd& pd, std::size_t size, unsigned access = all_rights)
        : Buffer(pd, std::string(size, '.'), access) {}
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    ~Buffer() { std::ignore = deregister(); }

    Status deregister();

    [[nodiscard]] Mr& mr() const { return *mr_; }
    [[nodiscard]] std::uintptr_t address(std::size_t offset = 0) const {
        return reinterpret_cast<std::uintptr_t>(data.data()) + offset;
    }
    [[nodiscard]] ibv_sge sge() const { return sge(0, data.size()); }
    [[nodiscard]] ibv_sge sge(std::size_t offset, std::size_t length) const {
        return {address(offset), static_cast<std::uint32_t>(length), key_.value()};
    }
    [[nodiscard]] Remote at(std::size_t offset = 0) const { return {address(offset), key_}; }
    [[nodiscard]] std::uint64_t word(std::size_t offset = 0) const;
    [[nodiscard]] bool is_untouched() const {
        return data.find_first_not_of('.') == std::string::npos;
    }

    std::string data;  // whose size must not change

private:
    Mr* mr_;
    MemoryKey key_;
};

struct Work {
    ibv_wr_opcode opcode = IBV_WR_SEND;
    std::vector<ibv_sge> sges;
    Remote remote;  // for a bind: the window's address and its new key
    unsigned flags = IBV_SEND_SIGNALED;
    std::uint64_t id = 0;
    std::uint32_t immediate = 0;  // or the key to invalidate
    std::uint64_t compare_add = 0;
    std::uint64_t swap = 0;
    std::uint64_t bind_length = 0;
    unsigned bind_access = remote_rights;
    std::uint32_t srqn = 0;
    Qpn qp;  // on UD
    std::uint32_t qkey = test_qkey;
    SendExtras extras;
};

struct Tuning {
    ibv_mtu mtu = IBV_MTU_1024;
    std::uint32_t psn = 100;  // in both directions
    std::uint8_t timeout = 14;
    std::uint8_t retry_cnt = 7;
    std::uint8_t rnr_retry = 7;
    std::uint8_t min_rnr_timer = 1;
    std::uint8_t max_rd_atomic = 16;  // likewise
    unsigned access = remote_rights;
    std::uint8_t gid_index = ipv4_gid;
};

struct Transition {
    ibv_qp_attr attributes;
    int mask;
};

ibv_ah_attr address_vector(const Gid& destination, std::uint8_t gid_index = ipv4_gid);
// The step up to INIT, RTR or RTS, with just the attributes that it requires.
Transition transition_to(ibv_qp_state state, ibv_qp_type type, const Gid& peer_gid, Qpn peer,
                         const Tuning& tuning = {});

std::vector<ibv_wc> poll_all(Cq& cq);

// What `spec` leaves out is made, or gets a size that suits most tests.
struct Endpoint {
    explicit Endpoint(Node& host, QpSpec spec = {});

    void connect(const Gid& peer_gid, Qpn peer, const Tuning& tuning = {},
                 ibv_qp_state up_to = IBV_QPS_RTS) const;
    void connect(const Endpoint& peer, const Tuning& tuning = {},
                 ibv_qp_state up_to = IBV_QPS_RTS) const;
    void move_to(ibv_qp_state state) const;

    [[nodiscard]] Status stage(Work work) const;
    void post(const Work& work) const;
    // As the verb does with a lone request that has no extras.
    void post_and_transmit(Work work) const;
    // To the SRQ, if there is one.
    void receive(std::vector<ibv_sge> sges, std::uint64_t id = 0) const;

    Node& node;
    Cq& send_cq;
    Cq& recv_cq;
    Srq* srq;
    Qp& qp;

private:
    ibv_send_wr request_for(Work& work) const;
};

void connect(const Endpoint& a, const Endpoint& b, const Tuning& tuning = {});

}  // namespace urxe::sim
