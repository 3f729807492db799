// The names of states and types, for both text and JSON.
#pragma once

#include "net/control/options.h"
#include "rxe/port.h"
#include "rxe/qp_report.h"

#include <string>
#include <string_view>

namespace urxe::cli {

std::string_view type_name(const QpReport& qp);
std::string_view state_name(const QpReport& qp);
bool has_peer(const QpReport& qp);

std::string_view state_name(const Port& port);
std::string_view link_name(LinkChoice link);
std::string interface_name(const GidEntry& entry);

}  // namespace urxe::cli
