// The contender ViennaCL, which caches binaries below VIENNACL_CACHE_PATH.
#define VIENNACL_WITH_OPENCL
#include <viennacl/ocl/backend.hpp>

#include "harness.hpp"

int main(int, char **argv) {
    const harness::Job job(argv[1]);
    viennacl::ocl::context &context = viennacl::ocl::current_context();
    context.build_options(job.options);
    const auto load = [&](const harness::Wanted &wanted, harness::Kernels &kernels) {
        viennacl::ocl::program &program = context.add_program(wanted.source, wanted.name);
        for (const std::string &name : wanted.kernels)
            kernels.emplace(name, program.get_kernel(name).handle().get());
    };
    harness::run(context.handle().get(), context.current_device().id(), job, load);
}
