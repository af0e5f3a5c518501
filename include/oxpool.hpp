// oxpool for C++17: a header-only layer over oxpool.h, whose comments give the behaviour.
//
//     oxpool::thread_pool pool(oxpool::config::fixed(4));
//     int seven = pool.submit([] { return 7; }).get();
//
// It adds ownership, types and exceptions. All queueing and waiting is the library's.
#ifndef OXPOOL_HPP
#define OXPOOL_HPP

#include "oxpool/completion_queue.hpp"
#include "oxpool/current.hpp"
#include "oxpool/thread_pool.hpp"

#endif
