// How a new broker learns the device's processes from the journal.
#include "tools/broker/process_table.h"
#include "tools/broker/records.h"

namespace urxe::broker {

Status ProcessTable::restore() {
    if (record::Faults faults; journal_.get(Table::faults, 0, faults)) {
        packet_faults_ = faults.packets;
        creation_faults_ = faults.creations;
    }
    for (const std::uint64_t key : journal_.keys(Table::processes)) {
        if (key == 0) {
            URXE_TRY(journal_.get(Table::processes, key, last_id_));
            continue;
        }
        record::Process saved;
        URXE_TRY(key <= last_id_ ? journal_.get(Table::processes, key, saved) : Journal::damaged());
        Result<Journal::Page> page = journal_.map(saved.page, sizeof(ProcessPage));
        URXE_TRY(page);
        Result<Process*> process = insert(static_cast<ClientId>(key), 0, std::move(*page));
        URXE_TRY(process);
        std::ignore = journal_.get(Table::last_replies, key, (*process)->last_reply);
    }
    URXE_TRY(restore_shares());
    return restore_blocks();
}

Status ProcessTable::restore_shares() {
    for (const std::uint64_t key : journal_.keys(Table::shares)) {
        record::Share saved;
        Process* process = find(static_cast<ClientId>(key >> 32));
        URXE_TRY(process != nullptr ? journal_.get(Table::shares, key, saved) : Journal::damaged());
        auto share = journal_.map(saved.tally, sizeof(Tally)).and_then([&](Journal::Page&& tally) {
            return groups_.open_share(saved.path, std::move(tally));
        });
        URXE_TRY(share);
        process->shares[static_cast<ShareId>(key)] = std::move(*share);
    }
    return {};
}

Status ProcessTable::restore_blocks() {
    std::multimap<std::uint32_t, Block> by_place;
    for (const std::uint64_t key : journal_.keys(Table::blocks)) {
        record::BlockOwner saved;
        URXE_TRY(journal_.get(Table::blocks, key, saved));
        const auto block = static_cast<Block>(key);
        if (block == broker_block || key >= block_count - 1 ||
            find(saved.owner.process) == nullptr) {
            return Journal::damaged();
        }
        blocks_.insert(block, saved.owner);
        by_place.emplace(saved.place, block);
    }
    for (const auto& [place, block] : by_place) {
        const BlockTable::Owner& owner = *blocks_.find(block);
        if (const auto* first = blocks_.find(owner.shard);
            first == nullptr || first->shard != owner.shard) {
            return Journal::damaged();
        }
        processes_.at(owner.process).blocks.push_back(block);
    }
    // The dead broker was in the middle of granting these.
    for (const Block block : segment_.blocks()) {
        if (blocks_.find(block) == nullptr) {
            segment_.retire(block);
        }
    }
    return {};
}

}  // namespace urxe::broker
