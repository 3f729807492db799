#include "tools/urxe/launch/environment.h"

#include "net/control/control.h"
#include "net/control/identity.h"
#include "net/control/suppressions.h"
#include "net/os/random.h"
#include "net/tap/capture.h"
#include "net/tap/trace_file.h"
#include "tools/urxe/launch/config_file.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

namespace urxe::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view shim_name = "liburxe-preload.so";
// libibverbs appends "-rdmav<its private ABI>.so".
constexpr std::string_view driver_name = "liburxe";
// The files that an enclosing `urxe run` started, which a nested one must not empty.
constexpr const char* started_capture = "URXE_PCAP_STARTED";
constexpr const char* started_trace = "URXE_TRACE_STARTED";

// The list in a variable with `entry` at its end, in place of any that another urxe put there.
Variable with_entry(const std::string& name, std::string_view separators, const std::string& entry,
                    std::string_view own_ending) {
    const std::string old = read_variable(name);
    std::string list;
    for (std::size_t start = 0; start < old.size();) {
        const std::size_t end = std::min(old.find_first_of(separators, start), old.size());
        const std::string_view item = std::string_view(old).substr(start, end - start);
        if (!item.empty() && !item.ends_with(own_ending)) {
            list.append(item).append(":");
        }
        start = end + 1;
    }
    return {name, list + entry};
}

Result<Variables> loader_variables() {
    auto prefix = installation_prefix();
    URXE_TRY(prefix);
    const std::string folder = *prefix + "/lib/urxe";
    const std::string shim = fmt::format("{}/{}", folder, shim_name);
    if (folder.find_first_of(":;") != std::string::npos) {
        return fail(EINVAL,
                    "the dynamic loader cannot use a path with ':' or ';'; move {} elsewhere",
                    *prefix);
    }
    if (::access(shim.c_str(), R_OK) != 0) {
        return fail_errno(fmt::format("urxe's installation is incomplete: {}", shim));
    }

    Variables variables = {
        with_entry("RDMAV_DRIVERS", ":;", fmt::format("{}/{}", folder, driver_name),
                   fmt::format("/urxe/{}", driver_name)),
        // For a program with an __asan_default_options of its own, which hides the shim's.
        with_entry("ASAN_OPTIONS", ":", "verify_asan_link_order=0", "verify_asan_link_order=0"),
    };
    // TSan reads only one such file, and the user's comes first.
    if (const std::string tsan = read_variable("TSAN_OPTIONS");
        tsan.find("suppressions=") == std::string::npos) {
        variables.push_back({"TSAN_OPTIONS", fmt::format(R"({}{}suppressions="{}/tsan.supp")", tsan,
                                                         tsan.empty() ? "" : ":", folder)});
    }
    // A space separates the entries of LD_PRELOAD, but not those of LD_LIBRARY_PATH.
    const bool has_space = folder.find(' ') != std::string::npos;
    variables.push_back(
        with_entry("LD_PRELOAD", ": ", has_space ? std::string(shim_name) : shim, shim_name));
    if (has_space) {
        variables.push_back(with_entry("LD_LIBRARY_PATH", ":;", folder, "/lib/urxe"));
    }
    return variables;
}

std::string absolute(const std::string& path) {
    return path.empty() ? path : fs::absolute(path).string();
}

// URXE_CONFIG for a nested command. It gets the options of `file` as variables, and must not fall
// back on the default file if the user has chosen another.
std::string config_for_nested(const std::string& file) {
    return file.empty() || file == default_config_path() ? "" : "/dev/null";
}

// Opening writes a file's header, so that it is valid even if nothing follows.
Status start_recordings(Settings& settings) {
    const std::string& capture = settings.options.pcap = absolute(settings.options.pcap);
    const std::string& trace = settings.trace = absolute(settings.trace);
    if (!trace.empty() && trace == capture) {
        return fail(EINVAL, "--trace and --pcap both name {}; give each a file", trace);
    }
    if (!capture.empty() && capture != read_variable(started_capture)) {
        if (::truncate(capture.c_str(), 0) != 0 && errno != ENOENT && errno != EINVAL) {
            return fail_errno(fmt::format("cannot empty the capture file {}", capture));
        }
        URXE_TRY(Capture::open(capture, settings.pcap_bounds));
    }
    if (!trace.empty() && trace != read_variable(started_trace)) {
        Result<TraceFile> file = TraceFile::open(trace, TraceFile::default_size);
        URXE_TRY(file);
        return file->start_afresh();
    }
    return {};
}

// The entries of an enclosing command apply too.
Status load_suppressions(Settings& settings) {
    Suppressions all;
    URXE_TRY(all.add(read_variable(Suppressions::variable), Suppressions::variable));
    if (!settings.suppress.empty()) {
        URXE_TRY(all.add_file(settings.suppress));
    }
    settings.suppressions = all.text();
    return {};
}

std::string size_text(const std::optional<std::uint64_t>& size) {
    return size ? format_amount(mr_mem_key, *size) : "";
}

// A nested command keeps the secret that it inherits, and so may share another user's device. It
// makes a new secret if that device is out of reach, or if it has left the enclosing command's
// namespaces, which spare connections show.
void choose_identity(const Settings& settings, const std::string& instance) {
    const auto inherited = broker::Identity::current();
    const bool has_spares = broker::has_spare_connections();
    set_variables({{spares_variable, ""}});
    const bool keeps_secret =
        !settings.is_private && !inherited.secret.empty() &&
        (inherited.owner == ::geteuid() ? !has_spares
                                        : broker::Control::connect(instance).has_value());
    if (!keeps_secret) {
        set_variables({{secret_variable, broker::Identity::create().text()}});
    }
}

}  // namespace

void set_variables(const Variables& variables) {
    for (const auto& [name, value] : variables) {
        value.empty() ? ::unsetenv(name.c_str()) : ::setenv(name.c_str(), value.c_str(), 1);
    }
}

Status prepare(Settings& settings) {
    if (settings.is_private) {
        settings.options.device.instance = random_hex(16);
    }
    const auto devices = settings.options.for_each_device();
    URXE_TRY(devices);
    choose_identity(settings, devices->front().device.instance);
    URXE_TRY(load_suppressions(settings));
    return start_recordings(settings);
}

Result<Variables> variables_for(const Settings& settings) {
    auto variables = loader_variables();
    URXE_TRY(variables);
    const Variables own = option_variables(settings);
    variables->insert(variables->end(), own.begin(), own.end());
    return variables;
}

Variables option_variables(const Settings& settings) {
    const Options& options = settings.options;
    // A default is spelled out only if there is a configuration file, which a nested `urxe run`
    // would otherwise follow.
    const auto by_default = [&](const char* value) { return settings.file.empty() ? "" : value; };
    return {
        {secret_variable, read_variable(secret_variable)},
        {"URXE_INSTANCE", options.device.instance},
        {"URXE_LINK", options.device.link == LinkChoice::udp ? "udp" : by_default("auto")},
        {"URXE_NETDEV", options.device.netdev},
        {"URXE_ADDRESS", options.device.address},
        {whole_cluster_variable, ""},
        {"URXE_CGROUP", options.cgroup},
        {"URXE_PROFILE", options.device.profile.is_set() ? profile_text(options.device.profile)
                                                         : by_default("none")},
        {"URXE_FAULT", options.fault},
        {"URXE_PCAP", options.pcap},
        {started_capture, options.pcap},
        {"URXE_PCAP_SIZE", size_text(settings.pcap_bounds.most_bytes)},
        {"URXE_PCAP_HEADERS", settings.pcap_bounds.headers_only ? "1" : by_default("0")},
        {"URXE_TRACE", settings.trace},
        {started_trace, settings.trace},
        {"URXE_TRACE_SIZE", size_text(settings.trace_size)},
        {Suppressions::variable, settings.suppressions},
        {"URXE_SUPPRESS", ""},
        {"URXE_CHECK", options.check ? "1" : by_default("0")},
        {"URXE_LOG", settings.log},
        {"URXE_CONFIG", config_for_nested(settings.file)},
        // These two have become URXE_INSTANCE and URXE_CGROUP, which a nested command shares.
        {"URXE_PRIVATE", by_default("0")},
        {"URXE_LIMIT", ""},
    };
}

Result<std::string> installation_prefix() {
    std::error_code error;
    const fs::path program = fs::read_symlink("/proc/self/exe", error);
    if (error) {
        return fail(error.value(), "cannot find urxe's own files without /proc; mount it");
    }
    return program.parent_path().parent_path().string();
}

}  // namespace urxe::cli
