// The job, the clock and the launch for the contenders in C++. bench/harness defines all three.
#pragma once

#include <CL/cl.h>

#include <chrono>
#include <fstream>
#include <iostream>
#include <iterator>
#include <map>
#include <numeric>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace harness {

using Words = std::vector<std::string>;
using Kernels = std::multimap<std::string, cl_kernel>;

struct Wanted {
    std::string name, source;
    Words kernels;
};

inline Words words(std::istream &&line, std::string &first) {
    line >> first;
    return {std::istream_iterator<std::string>(line), {}};
}

struct Job {
    std::string options, probe;
    Words arguments;
    std::vector<Wanted> programs;

    explicit Job(const char *path) {
        std::ifstream file(path);
        std::string folder, line;
        std::getline(file, folder);
        std::getline(file, options);
        std::getline(file, line);
        arguments = words(std::istringstream(line), probe);
        while (std::getline(file, line)) {
            Wanted &wanted = programs.emplace_back();
            wanted.kernels = words(std::istringstream(line), wanted.name);
            std::ostringstream source;
            source << std::ifstream(folder + "/" + wanted.name + ".cl").rdbuf();
            wanted.source = source.str();
        }
    }
};

// On Linux the steady clock is CLOCK_MONOTONIC.
inline long long now() {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline void check(cl_int code) {
    if (code != CL_SUCCESS) throw std::runtime_error("OpenCL error " + std::to_string(code));
}

inline float launch(cl_context context, cl_device_id device, cl_kernel kernel, const Job &job) {
    const size_t items = 64;
    std::vector<float> data(4 * items, 1.0f);
    const size_t bytes = data.size() * sizeof(float);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, data.data(), nullptr);
    cl_uint index = 0;
    for (const std::string &word : job.arguments) {
        const auto set = [&](auto value) {
            check(clSetKernelArg(kernel, index++, sizeof value, &value));
        };
        if (word == "buffer") set(buffer);
        else if (word.substr(0, 4) == "u32=") set(cl_uint(std::stoul(word.substr(4))));
        else set(cl_ulong(std::stoull(word.substr(4))));
    }
    check(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &items, &items, 0, nullptr, nullptr));
    check(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, bytes, data.data(), 0, nullptr, nullptr));
    clReleaseMemObject(buffer);
    clReleaseCommandQueue(queue);
    return std::accumulate(data.begin(), data.end(), 0.0f);
}

// Times `load`, which adds the kernels of one program, over the job, and prints the line.
template <class Load> void run(cl_context context, cl_device_id device, const Job &job, Load load) {
    Kernels kernels;
    const auto start = now();
    for (const Wanted &wanted : job.programs) load(wanted, kernels);
    const auto ready = now();
    const float sum = launch(context, device, kernels.find(job.probe)->second, job);
    const auto result = now();
    std::cout << "context=" << start << " ready=" << ready << " result=" << result
              << " kernels=" << kernels.size() << " sum=" << sum << std::endl;
}

}  // namespace harness
