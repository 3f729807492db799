#include "verbs_provider/verbs/xrc.h"

#include "verbs_provider/verbs/ops.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <list>
#include <map>
#include <tuple>

namespace urxe::provider {

struct XrcDomain {
    XrcDomain(std::uint64_t identity, Fd opened) : xrcd(identity), file(std::move(opened)) {}

    Xrcd xrcd;
    Fd file;  // keeps its inode's number from being used again
};

namespace {

// One opening of a target QP, which lives until the last is destroyed. All get its events.
class TargetHandle final : public QpHandle {
public:
    TargetHandle(XrcdHandle& xrcd, void* user_context)
        : QpHandle(xrcd.binding(), user_context), openings_(std::make_shared<Openings>(1, this)) {}

    void share(const TargetHandle& other) {
        other.openings_->splice(other.openings_->end(), *openings_);
        openings_ = other.openings_;
        object = other.object;
    }

    void raise(ibv_event_type type) override {
        for (TargetHandle* opening : *openings_) {
            opening->QpHandle::raise(type);
        }
    }

    void abandon(Engine::Guard& guard) override {
        QpHandle::abandon(guard);
        if (object != nullptr && &object->context() == &binding().context()) {
            for (TargetHandle* opening : *openings_) {
                opening->object = nullptr;
            }
        }
        static_cast<void>(release(guard));
    }

private:
    using Openings = std::list<TargetHandle*>;

    Status release(Engine::Guard& guard) override {
        if (object != nullptr && openings_->size() == 1) {
            return QpHandle::release(guard);
        }
        openings_->remove(this);
        if (object != nullptr) {
            object->set_handle(static_cast<Handle*>(openings_->front()));
        }
        return {};
    }

    std::shared_ptr<Openings> openings_;
};

std::shared_ptr<XrcDomain> make_domain(Fd file) {
    static std::uint64_t made = 0;
    return std::make_shared<XrcDomain>(++made, std::move(file));
}

// The engine's lock guards what is static here, since only one engine at a time has a device.
Result<std::shared_ptr<XrcDomain>> domain_of_file(const Engine& engine, int fd, int flags) {
    using Key = std::tuple<const Engine*, dev_t, ino_t>;
    static auto& domains = *new std::map<Key, std::weak_ptr<XrcDomain>>;
    std::erase_if(domains, [](const auto& entry) { return entry.second.expired(); });

    Fd file(::fcntl(fd, F_DUPFD_CLOEXEC, 0));
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0) {
        return fail_errno(fmt::format("descriptor {}", fd));
    }
    auto& entry = domains[{&engine, status.st_dev, status.st_ino}];
    if (auto domain = entry.lock()) {
        if ((flags & O_EXCL) != 0) {
            return fail(EEXIST, "the file has an XRC domain already, and oflags has O_EXCL");
        }
        return domain;
    }
    if ((flags & O_CREAT) == 0) {
        return fail(ENOENT, "the file has no XRC domain, and oflags lacks O_CREAT");
    }
    auto domain = make_domain(std::move(file));
    entry = domain;
    return domain;
}

Result<XrcdHandle*> open_xrcd(Binding& binding, const ibv_xrcd_init_attr& wanted) {
    constexpr unsigned required = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS;
    URXE_TRY(check_mask("comp_mask", wanted.comp_mask, required));
    if (wanted.comp_mask != required) {
        return fail(EINVAL, "comp_mask lacks IBV_XRCD_INIT_ATTR_FD or IBV_XRCD_INIT_ATTR_OFLAGS");
    }
    const Engine::Guard guard(binding.engine());
    URXE_TRY(guard.device().check_present());
    auto domain = wanted.fd == -1 ? make_domain(Fd())
                                  : domain_of_file(binding.engine(), wanted.fd, wanted.oflags);
    URXE_TRY(domain);
    return publish(std::make_unique<XrcdHandle>(binding, std::move(*domain)));
}

Result<QpHandle*> open_qp(Binding& binding, const ibv_qp_open_attr& wanted) {
    constexpr unsigned required =
        IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE;
    URXE_TRY(check_mask("comp_mask", wanted.comp_mask, required | IBV_QP_OPEN_ATTR_CONTEXT));
    if ((wanted.comp_mask & required) != required || wanted.qp_type != IBV_QPT_XRC_RECV) {
        return fail(EINVAL, "it takes a number, an XRC domain and the type IBV_QPT_XRC_RECV");
    }
    const auto xrcd = XrcdHandle::find(binding, wanted.xrcd, "xrcd");
    URXE_TRY(xrcd);
    auto qp = std::make_unique<TargetHandle>(
        **xrcd, (wanted.comp_mask & IBV_QP_OPEN_ATTR_CONTEXT) != 0 ? wanted.qp_context : nullptr);

    const Engine::Guard guard(binding.engine());
    URXE_TRY(guard.device().check_present());
    const Qp* target = guard.device().find<Qp>(wanted.qp_num);
    if (target == nullptr || target->xrcd() != &(*xrcd)->domain()) {
        return fail(EINVAL, "the XRC domain has no QP {:#x}", wanted.qp_num);
    }
    qp->share(*static_cast<TargetHandle*>(Handle::of(*target)));
    qp->describe();
    qp->hold(**xrcd);
    return publish(std::move(qp));
}

}  // namespace

Xrcd& XrcdHandle::domain() const {
    return shared_->xrcd;
}

Status XrcdHandle::release(Engine::Guard& /*guard*/) {
    shared_.reset();
    return {};
}

Result<QpHandle*> create_xrc_target(Binding& binding, ibv_qp_init_attr_ex& wanted) {
    const auto xrcd = XrcdHandle::find(
        binding, (wanted.comp_mask & IBV_QP_INIT_ATTR_XRCD) != 0 ? wanted.xrcd : nullptr, "xrcd");
    URXE_TRY(xrcd);
    auto qp = std::make_unique<TargetHandle>(**xrcd, wanted.qp_context);
    // It has no use for a PD, but librdmacm reads its ID's PD back from here.
    qp->qp_base.pd = (wanted.comp_mask & IBV_QP_INIT_ATTR_PD) != 0 ? wanted.pd : nullptr;
    const Engine::Guard guard(binding.engine());
    URXE_TRY(qp->attach(
        Qp::create(binding.context(), {.type = IBV_QPT_XRC_RECV, .xrcd = &(*xrcd)->domain()})));
    qp->describe();
    qp->hold(**xrcd);
    wanted.cap = qp->object->capabilities();
    return publish(std::move(qp));
}

void add_xrc_verbs(abi::OpTable& ops) {
    add_verb<"ibv_open_xrcd", open_xrcd>(ops);
    add_verb<"ibv_close_xrcd", XrcdHandle::destroy_verb>(ops);
    add_verb<"ibv_open_qp", open_qp>(ops);
}

}  // namespace urxe::provider
