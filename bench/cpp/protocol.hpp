// The contender's side of the line protocol described in driver/process.py.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace bench {

// Exits without unwinding, since tasks may still be using the caller's stack.
[[noreturn]] inline void fail(const std::string &reason) {
    std::cout << "error " << reason << std::endl;
    std::_Exit(1);
}

inline void check(bool holds, const char *reason) {
    if (!holds) fail(reason);
}

class Request {
public:
    explicit Request(const std::string &line) {
        std::istringstream words(line);
        words >> row_;
        for (std::string word; words >> word;) {
            size_t equals = word.find('=');
            check(equals != std::string::npos, "a parameter is not name=value");
            params_[word.substr(0, equals)] = word.substr(equals + 1);
        }
    }

    const std::string &row() const { return row_; }

    const std::string &text(const std::string &name) const {
        auto found = params_.find(name);
        if (found == params_.end()) fail("missing parameter " + name);
        return found->second;
    }

    size_t number(const std::string &name) const { return std::stoull(text(name)); }

private:
    std::string row_;
    std::map<std::string, std::string> params_;
};

using Metrics = std::map<std::string, double>;
using Rows = std::map<std::string, Metrics (*)(const Request &)>;

// Has the driver measure this process, so that the method is the same in every language.
inline double probe(const char *quantity) {
    std::cout << "probe " << quantity << std::endl;
    std::string answer;
    check(bool(std::getline(std::cin, answer)), "the driver went away");
    return std::stod(answer);
}

inline int64_t now_ns() {
    auto since_epoch = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::duration_cast<std::chrono::nanoseconds>(since_epoch).count();
}

template <class Work> double time_ns(Work &&work) {
    int64_t start = now_ns();
    work();
    return double(now_ns() - start);
}

inline double median(std::vector<int64_t> samples) {
    std::sort(samples.begin(), samples.end());
    return double(samples[samples.size() / 2]);
}

inline int serve(std::initializer_list<Rows> families) {
    Rows rows;
    for (const Rows &family : families) rows.insert(family.begin(), family.end());
    for (std::string line; std::getline(std::cin, line);) {
        Request request(line);
        auto row = rows.find(request.row());
        if (row == rows.end()) fail("unknown row " + request.row());
        Metrics metrics = row->second(request);
        std::cout << "ok";
        for (const auto &[name, value] : metrics) std::cout << ' ' << name << '=' << value;
        std::cout << std::endl;
    }
    return 0;
}

}  // namespace bench
