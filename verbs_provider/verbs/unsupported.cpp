// The verbs that urxe lacks. They answer as libibverbs' own defaults do, and also say why. Those
// on an object that cannot be made need no entry.
#include "net/os/log.h"
#include "verbs_provider/trace/trace.h"
#include "verbs_provider/verbs/boundary.h"
#include "verbs_provider/verbs/ops.h"

#include <infiniband/verbs.h>

namespace urxe::provider {
namespace {

void explain_lack(std::string_view verb, std::string_view feature, log::Level level) noexcept {
    fmt::memory_buffer text;  // on the stack
    fmt::format_to(fmt::appender(text), "urxe does not support {}", feature);
    const std::string_view reason(text.data(), text.size());
    if (level == log::Level::info) {
        log::info("{}: {}", verb, reason);
    } else {
        probes::hold(verb, EOPNOTSUPP, reason);
    }
    trace::note_unsupported(verb, reason);
}

// It takes none of the arguments that it is called with, which the C calling convention allows.
template <VerbName verb, VerbName feature, auto failure, log::Level level>
auto lack() noexcept {
    explain_lack(verb.text.data(), feature.text.data(), level);
    errno = EOPNOTSUPP;
    return failure;
}

template <VerbName verb, VerbName feature, auto failure, log::Level level = log::Level::warn>
void add_lack(abi::OpTable& ops) {
    ops.set(verb.text.data() + std::string_view("ibv_").size(),
            &lack<verb, feature, failure, level>);
}

constexpr void* no_object = nullptr;

int post_srq_ops(ibv_srq* /*srq*/, ibv_ops_wr* first, ibv_ops_wr** refused) noexcept {
    if (refused != nullptr) {
        *refused = first;
    }
    return lack<"ibv_post_srq_ops", "tag matching", EOPNOTSUPP, log::Level::warn>();
}

}  // namespace

void add_unsupported_verbs(abi::OpTable& ops) {
    add_lack<"ibv_create_comp_cntr", "completion counters", no_object>(ops);
    add_lack<"ibv_create_counters", "flow counters", no_object>(ops);
    add_lack<"ibv_create_flow", "flow steering", no_object>(ops);
    add_lack<"ibv_create_flow_action_esp", "flow steering", no_object>(ops);
    add_lack<"ibv_create_rwq_ind_table", "receive-side scaling", no_object>(ops);
    add_lack<"ibv_create_wq", "work queues outside a QP or an SRQ", no_object>(ops);
    add_lack<"ibv_import_dm", "importing objects", no_object>(ops);
    add_lack<"ibv_import_mr", "importing objects", no_object>(ops);
    add_lack<"ibv_import_pd", "importing objects", no_object>(ops);
    add_lack<"ibv_modify_cq", "CQ moderation", EOPNOTSUPP>(ops);
    add_lack<"ibv_modify_qp_rate_limit", "packet pacing", EOPNOTSUPP>(ops);
    ops.set("post_srq_ops", post_srq_ops);

    // A program learns only by calling these whether a device has them. librdmacm does so with
    // the first two for every connection, so they explain no failure.
    constexpr log::Level probe = log::Level::info;
    add_lack<"ibv_query_ece", "enhanced connection establishment", EOPNOTSUPP, probe>(ops);
    add_lack<"ibv_set_ece", "enhanced connection establishment", EOPNOTSUPP, probe>(ops);
    add_lack<"ibv_alloc_dmah", "DMA handles", no_object, probe>(ops);
    add_lack<"ibv_dm_export_dmabuf_fd", "exporting device memory", -1, probe>(ops);
    add_lack<"ibv_query_comp_cntr_caps", "completion counters", EOPNOTSUPP, probe>(ops);
}

}  // namespace urxe::provider
