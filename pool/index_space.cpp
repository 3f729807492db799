#include "pool/index_space.h"

namespace urxe {

Result<std::uint32_t> IndexSpace::next_free() {
    // An eighth stays free, which keeps the search short and the rotation slow.
    if (const std::size_t capacity = owned_.size() * block_size; size_ >= capacity - capacity / 8) {
        if (Status grown = grow(); !grown && size_ == capacity) {
            return Failure(std::move(grown.error()));
        }
    }
    for (;; ++cursor_) {
        cursor_ %= owned_.size() * block_size;
        const auto index = static_cast<std::uint32_t>(owned_[cursor_ / block_size] * block_size +
                                                      cursor_ % block_size);
        if (find(index) == nullptr) {
            return index;
        }
    }
}

void IndexSpace::insert(std::uint32_t index, Pooled& object) noexcept {
    (*tables_[index >> block_bits])[index % block_size] = &object;
    ++size_;
    ++cursor_;
}

void IndexSpace::erase(std::uint32_t index) noexcept {
    (*tables_[index >> block_bits])[index % block_size] = nullptr;
    --size_;
}

void IndexSpace::for_each(const std::function<void(Pooled&)>& visit) const {
    for (const std::uint32_t block : owned_) {
        for (Pooled* object : *tables_[block]) {
            if (object != nullptr) {
                visit(*object);
            }
        }
    }
}

Status IndexSpace::grow() {
    auto block = source_(owned_.size());
    URXE_TRY(block);
    assert(*block < blocks && !tables_[*block]);
    auto table = std::make_unique<Table>();
    owned_.push_back(*block);
    tables_[*block] = std::move(table);
    return {};
}

}  // namespace urxe
