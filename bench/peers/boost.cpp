// The contender Boost.Compute, which caches binaries in ~/.boost_compute.
#define BOOST_COMPUTE_USE_OFFLINE_CACHE
#include <boost/compute/core.hpp>

#include "harness.hpp"

namespace compute = boost::compute;

int main(int, char **argv) {
    const harness::Job job(argv[1]);
    const compute::context context = compute::system::default_context();
    std::vector<compute::kernel> owned;
    const auto load = [&](const harness::Wanted &wanted, harness::Kernels &kernels) {
        const auto program = compute::program::build_with_source(wanted.source, context, job.options);
        for (const std::string &name : wanted.kernels)
            kernels.emplace(name, owned.emplace_back(program, name).get());
    };
    harness::run(context.get(), context.get_device().id(), job, load);
}
