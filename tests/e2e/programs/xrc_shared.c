/* xrc_shared SCENARIO: XRC domains that several processes open from one file. */
#include "xrc_members.h"

/* `maker` has made and connected `target`, which `sender` of `self` leads to. */
static struct member *self, *maker, *other, *stranger;
static struct ibv_qp* sender;
static uint32_t target;

static void set_up(void) {
    maker = start_member("domain");
    other = start_member("domain");
    stranger = start_member("another domain");
    join(self = new_member(), "domain");
    struct ibv_qp_init_attr_ex init = {.send_cq = self->cq,
                                       .cap = {.max_send_wr = MEMBER_RECEIVES, .max_send_sge = 1},
                                       .qp_type = IBV_QPT_XRC_SEND,
                                       .sq_sig_all = 1,
                                       .comp_mask = IBV_QP_INIT_ATTR_PD,
                                       .pd = self->pd};
    CHECK(sender = ibv_create_qp_ex(self->context, &init));
    target = ask(maker, make_target, 0);
    CHECK(ask(maker, connect_target, sender->qp_num) == 0);
    connect_qp(sender, target);
}

/* `value` is the immediate data, or what an atomic adds. */
static void post(const struct member* to, enum ibv_wr_opcode opcode, uint32_t bytes,
                 uint32_t value) {
    struct ibv_sge local = {(uintptr_t)self->words, bytes, self->key};
    struct ibv_send_wr request = {.sg_list = &local,
                                  .num_sge = 1,
                                  .opcode = opcode,
                                  .imm_data = value,
                                  .wr.rdma = {(uintptr_t)to->words, to->key},
                                  .qp_type.xrc.remote_srqn = to->srqn};
    struct ibv_send_wr* refused = NULL;
    if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        request.wr.atomic.compare_add = value;
        request.wr.atomic.rkey = to->key;
    }
    CHECK(ibv_post_send(sender, &request, &refused) == 0);
}

static enum ibv_wc_status perform(const struct member* to, enum ibv_wr_opcode opcode,
                                  uint32_t bytes, uint32_t value) {
    post(to, opcode, bytes, value);
    return next_completion(self->cq).status;
}

static void fill(struct member* member, uint64_t seed) {
    for (size_t i = 0; i < MEMBER_BYTES / 8; ++i) {
        member->words[i] = seed * (i + 1);
    }
}

static void deliver(struct member* to, enum ibv_wr_opcode opcode, uint32_t seed) {
    fill(self, seed);
    ask(to, post_receives, 1);
    CHECK(perform(to, opcode, MEMBER_BYTES, seed) == IBV_WC_SUCCESS);
    CHECK(ask(to, take_receive, MEMBER_BYTES) == seed && to->received.qp_num == target);
    CHECK(memcmp(self->words, to->words, MEMBER_BYTES) == 0);
}

static void operations(void) {
    deliver(other, IBV_WR_SEND_WITH_IMM, 3);
    deliver(maker, IBV_WR_SEND_WITH_IMM, 5);
    deliver(other, IBV_WR_RDMA_WRITE_WITH_IMM, 7);

    fill(other, 11);
    CHECK(perform(other, IBV_WR_RDMA_READ, MEMBER_BYTES, 0) == IBV_WC_SUCCESS);
    CHECK(self->words[1] == 22 && memcmp(self->words, other->words, MEMBER_BYTES) == 0);
    self->words[0] = 0;
    CHECK(perform(other, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, 100) == IBV_WC_SUCCESS);
    CHECK(self->words[0] == 11 && other->words[0] == 111);

    post(other, IBV_WR_SEND_WITH_IMM, 8, 13); /* waits for its receive */
    ask(other, post_receives, 1);
    CHECK(ask(other, take_receive, 8) == 13);
    CHECK(next_completion(self->cq).status == IBV_WC_SUCCESS);
}

static void interleaving(void) {
    enum { ROUNDS = 60, BYTES = 5000 };
    struct member* receivers[] = {maker, other};
    ask(maker, post_receives, ROUNDS);
    ask(other, post_receives, ROUNDS);
    for (uint32_t round = 0; round < ROUNDS; ++round) {
        post(receivers[round % 2], IBV_WR_SEND_WITH_IMM, BYTES, round);
        post(receivers[1 - round % 2], IBV_WR_SEND_WITH_IMM, BYTES, round);
    }
    for (uint32_t round = 0; round < 2 * ROUNDS; ++round) {
        CHECK(next_completion(self->cq).status == IBV_WC_SUCCESS);
        CHECK(ask(receivers[round % 2], take_receive, BYTES) == round / 2);
    }
    CHECK(!ask(maker, has_completion, 0) && !ask(other, has_completion, 0));

    maker->words[0] = other->words[0] = 0;
    for (uint32_t round = 0; round < 2 * ROUNDS; ++round) {
        post(receivers[round % 2], IBV_WR_ATOMIC_FETCH_AND_ADD, 8, 1);
    }
    for (uint32_t round = 0; round < 2 * ROUNDS; ++round) {
        CHECK(next_completion(self->cq).status == IBV_WC_SUCCESS);
    }
    CHECK(maker->words[0] == ROUNDS && other->words[0] == ROUNDS);
}

static void lifetime(void) {
    CHECK(ask(other, open_target, target) == 0);
    deliver(maker, IBV_WR_SEND_WITH_IMM, 3);
    kill_member(maker);
    deliver(other, IBV_WR_SEND_WITH_IMM, 5);

    CHECK(open_target(self, target) == 0);
    CHECK(ask(other, close_target, 0) == 0);
    deliver(other, IBV_WR_SEND_WITH_IMM, 7);
    CHECK(close_target(self, 0) == 0);
    CHECK(ask(other, open_target, target) == EINVAL);
}

static void holders(void) {
    CHECK(open_target(self, target) == 0);
    deliver(other, IBV_WR_SEND_WITH_IMM, 3);
    const struct ibv_qp_attr seen = query_target(self);
    CHECK(seen.qp_state == IBV_QPS_RTS && seen.dest_qp_num == sender->qp_num);
    CHECK(seen.rq_psn == MEMBER_BYTES / 1024);
    CHECK(move_target(self, IBV_QPS_INIT) == EINVAL);
    CHECK(move_target(self, IBV_QPS_RESET) == 0);
    CHECK(ask(maker, target_state, 0) == IBV_QPS_RESET);

    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RESET};
    CHECK(ibv_modify_qp(sender, &attr, IBV_QP_STATE) == 0);
    CHECK(connect_target(self, sender->qp_num) == 0);
    connect_qp(sender, target);
    deliver(other, IBV_WR_SEND_WITH_IMM, 5);

    attr.qp_access_flags = 0;
    CHECK(ibv_modify_qp(self->target, &attr, IBV_QP_ACCESS_FLAGS) == 0);
    CHECK(perform(other, IBV_WR_RDMA_WRITE, 8, 0) == IBV_WC_REM_INV_REQ_ERR);
}

static void events(void) {
    CHECK(open_target(self, target) == 0);
    other->key ^= 1;
    CHECK(perform(other, IBV_WR_RDMA_WRITE, 8, 0) == IBV_WC_REM_ACCESS_ERR);
    CHECK(target_event(self, 0) == IBV_EVENT_QP_ACCESS_ERR);
    CHECK(ask(maker, target_event, 0) == IBV_EVENT_QP_ACCESS_ERR);
    CHECK(ask(maker, target_state, 0) == IBV_QPS_ERR);
}

static void another_domain(void) {
    CHECK(ask(stranger, open_target, target) == EINVAL);
    CHECK(ask(other, open_target, sender->qp_num) == EINVAL);
    ask(stranger, post_receives, 1);
    CHECK(perform(stranger, IBV_WR_SEND, 8, 0) == IBV_WC_REM_INV_REQ_ERR);
    CHECK(ask(maker, target_event, 0) == IBV_EVENT_QP_REQ_ERR);
    CHECK(!ask(stranger, has_completion, 0));
}

static void dead_receiver(void) {
    deliver(other, IBV_WR_SEND_WITH_IMM, 3);
    CHECK(kill(other->pid, SIGSTOP) == 0 && waitpid(other->pid, NULL, WUNTRACED) == other->pid);
    post(other, IBV_WR_RDMA_WRITE, MEMBER_BYTES, 0);
    kill_member(other);
    CHECK(next_completion(self->cq).status == IBV_WC_REM_INV_REQ_ERR);
}

static void flags(void) {
    CHECK(!open_domain(self->context, "another domain", O_CREAT | O_EXCL) && errno == EEXIST);
    struct ibv_xrcd* xrcd = open_domain(self->context, "another domain", 0);
    CHECK(xrcd && ibv_close_xrcd(xrcd) == 0);

    kill_member(stranger);
    while ((xrcd = open_domain(self->context, "another domain", 0))) {
        CHECK(ibv_close_xrcd(xrcd) == 0); /* the broker has yet to see it die */
    }
    CHECK(errno == ENOENT);

    struct ibv_context* second = open_device();
    CHECK(open_domain(second, "another domain", O_CREAT | O_EXCL));
    CHECK(ibv_close_device(second) == 0);
    CHECK(!open_domain(self->context, "another domain", 0) && errno == ENOENT);
}

/* For a test that looks from outside, and then makes the target fail. */
static void watched(void) {
    printf("target %#x of %d\n", target, (int)maker->pid);
    fflush(stdout);
    CHECK(ask(maker, target_event, 0) == IBV_EVENT_QP_FATAL);
}

int main(int argc, char** argv) {
    static const struct {
        const char* name;
        void (*run)(void);
    } scenarios[] = {{"operations", operations},
                     {"interleaving", interleaving},
                     {"lifetime", lifetime},
                     {"holders", holders},
                     {"events", events},
                     {"another-domain", another_domain},
                     {"dead-receiver", dead_receiver},
                     {"flags", flags},
                     {"watched", watched}};
    for (size_t i = 0; argc == 2 && i < sizeof scenarios / sizeof *scenarios; ++i) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            set_up();
            scenarios[i].run();
            return 0;
        }
    }
    fprintf(stderr, "usage: xrc_shared SCENARIO\n");
    return 2;
}
