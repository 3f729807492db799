#include "net/os/random.h"

#include <random>

namespace urxe {

std::string random_hex(std::size_t digits) {
    std::random_device random;
    std::string text;
    while (text.size() < digits) {
        text += "0123456789abcdef"[random() % 16];
    }
    return text;
}

}  // namespace urxe
