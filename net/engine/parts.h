// What an engine is made of. Only the engine's own sources include this.
#pragma once

#include "net/engine/engine.h"
#include "net/engine/gatherer.h"
#include "net/engine/progress_thread.h"
#include "net/engine/yielder.h"
#include "net/memory/pause.h"

namespace urxe {

struct Engine::Parts {
    Parts(Options chosen, std::unique_ptr<broker::Session> session)
        : options(std::move(chosen)), core(options, std::move(session)) {}

    Options options;
    Core core;
    EngineLock lock;
    Pause::Member pausable{lock};
    Gatherer gatherer;
    Yielder yielder;
    std::unique_ptr<ProgressThread> thread;  // last, so that it ends first
};

}  // namespace urxe
