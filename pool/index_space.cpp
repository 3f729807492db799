#include "pool/index_space.h"

namespace urxe {

Result<std::uint32_t> IndexSpace::next_free(std::size_t part) {
    parts_.resize(std::max(parts_.size(), part + 1), Part{.cursor = first_});
    auto& [owned, cursor, size] = parts_[part];
    // An eighth stays free, which keeps the search short and the rotation slow.
    if (const std::size_t capacity = owned.size() * block_size; size >= capacity - capacity / 8) {
        if (Status grown = grow(part); !grown && size == capacity) {
            return Failure(std::move(grown.error()));
        }
    }
    for (;; ++cursor) {
        cursor %= owned.size() * block_size;
        const auto index = static_cast<std::uint32_t>(owned[cursor / block_size] * block_size +
                                                      cursor % block_size);
        if (find(index) == nullptr) {
            return index;
        }
    }
}

void IndexSpace::insert(std::uint32_t index, Pooled& object) noexcept {
    Table& table = *tables_[index >> block_bits];
    table.objects[index % block_size] = &object;
    ++parts_[table.part].size;
    ++parts_[table.part].cursor;
}

void IndexSpace::erase(std::uint32_t index) noexcept {
    Table& table = *tables_[index >> block_bits];
    table.objects[index % block_size] = nullptr;
    --parts_[table.part].size;
}

void IndexSpace::for_each(const std::function<void(Pooled&)>& visit) const {
    for (const Part& part : parts_) {
        for (const std::uint32_t block : part.blocks) {
            for (Pooled* object : tables_[block]->objects) {
                if (object != nullptr) {
                    visit(*object);
                }
            }
        }
    }
}

Status IndexSpace::grow(std::size_t part) {
    std::vector<std::uint32_t>& owned = parts_[part].blocks;
    auto block = source_(part, owned.size());
    URXE_TRY(block);
    assert(*block < blocks && !tables_[*block]);
    auto table = std::make_unique<Table>();
    table->part = part;
    owned.push_back(*block);
    tables_[*block] = std::move(table);
    return {};
}

}  // namespace urxe
