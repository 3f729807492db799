// The names of states and types, for both text and JSON.
#pragma once

#include "net/control/options.h"
#include "net/control/snapshot.h"
#include "rxe/port.h"
#include "rxe/qp_report.h"

#include <map>
#include <string>
#include <string_view>

namespace urxe::cli {

std::string_view type_name(const QpReport& qp);
std::string_view state_name(const QpReport& qp);
bool has_peer(const QpReport& qp);
std::map<Qpn, broker::QueuesReport> queues_by_qp(const broker::Snapshot& snapshot);

std::string_view arming_name(const broker::CqReport& cq);
std::string_view state_name(const broker::CmIdReport& id);
// Of a cm::EventType, as librdmacm has it.
std::string_view cm_event_name(std::uint8_t type);

std::string_view state_name(const Port& port);
std::string_view link_name(LinkChoice link);
std::string interface_name(const GidEntry& entry);

}  // namespace urxe::cli
