// The constants that decide who drives a shard, and when it sends, spins, yields or sleeps.
#pragma once

#include "rxe/types.h"

#include <cstdint>

namespace urxe::pacing {

using namespace std::chrono_literals;

// The program's polls

// A look at the clock costs as much as an empty poll, so only one in so many has one.
inline constexpr std::uint32_t polls_per_look = 16;
inline constexpr std::uint32_t posts_per_look = 64;  // and so has the first after so many posts
// A longer time between two calls is an absence: the thread would have answered a packet sooner.
inline constexpr Duration longest_pause = 25us;
// A program takes over after it has polled for this long. One that is about to sleep never has.
inline constexpr Duration time_to_take_over = 100us;
// Between two polls, the time of so many posts counts as presence. Posts alone receive nothing.
inline constexpr std::uint32_t most_timed_posts = 64;
// Posts shorter than this are not worth two looks at the clock each, and a few are left out.
inline constexpr Duration short_post = 1500ns;
inline constexpr std::uint32_t untimed_short_posts = 15;
inline constexpr Duration untimed_post = 200ns;  // what one that was left out counts for
inline constexpr std::uint32_t most_untimed_posts = 256;
// A poller that finds the lock taken or wanted returns at once, but waits after so many times.
inline constexpr std::uint32_t refusals_until_waiting = 64;

// How long a yield took tells who else wants the core, and so how long to spin before the next.
inline constexpr Duration yield_to_nobody = 2us;
inline constexpr Duration yield_to_a_poller = 1ms;
inline constexpr Duration patience_alone = 20us;
inline constexpr Duration patience_beside_a_poller = 0us;  // which may be the very peer
inline constexpr Duration patience_beside_a_worker = 50us;

// The program's waits for an event

inline constexpr unsigned arms_of_a_habit = 4;
// After this the shard's thread takes over, since signals and cancellation have to wait too.
inline constexpr Duration longest_wait = 5ms;
// A program that has got its event drains the CQ, and only then answers.
inline constexpr std::uint32_t empty_polls_before_an_answer = 3;

// The thread, standing by

inline constexpr Duration first_sample_period = 150us;  // to which the kernel adds 50 of slack
// Each sample can interrupt the poller for 10 us, so they grow rare while it keeps polling.
inline constexpr Duration sample_period_growth = 10us;
inline constexpr Duration longest_sample_period = 1ms;

// The thread, in charge

inline constexpr Duration longest_ack_hold = 50us;
// The time that one yield to the program is taken to save. After a yield that has delayed an ACK,
// the thread skips as many yields as would have saved that delay.
inline constexpr Duration gain_of_a_loan = 500ns;
inline constexpr std::int64_t most_loans_to_skip = 50'000;
// For a while after any activity the thread only naps, so that a post need not wake it to start
// the retry timer.
inline constexpr Duration nap = 1ms;
inline constexpr Duration time_of_naps = 10ms;
inline constexpr Duration longest_giving_way = 200us;

// Spins of the thread, and of a program that waits for an event

inline constexpr Duration spin_time = 40us;
inline constexpr unsigned most_spin_doublings = 8;  // of the pause after one that found nothing

// Posts that wait for company

inline constexpr std::uint32_t few_in_flight = 4;
inline constexpr std::uint32_t posts_of_a_stream = 16;       // between two polls
inline constexpr std::uint32_t most_for_a_system_call = 48;  // within GSO's 64 segments
inline constexpr std::uint32_t most_for_a_ring = 24;         // so that both ends work at once
inline constexpr std::uint32_t largest_gathered_for_a_ring = 8 * 1024;
// Messages of one packet leave when they fill a datagram. Longer ones wait for several, since the
// last of those is seldom full.
inline constexpr std::uint64_t most_bytes_for_a_datagram = std::uint64_t{60} * 1024;
inline constexpr std::uint64_t most_bytes_for_a_socket = std::uint64_t{240} * 1024;

// Sockets beside rings. A system call costs ten looks at a ring, so a quiet socket waits its turn.

inline constexpr std::uint32_t polls_until_quiet = 256;
inline constexpr std::uint32_t polls_per_quiet_turn = 32;

}  // namespace urxe::pacing
