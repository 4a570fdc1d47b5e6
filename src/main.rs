//! The `aws-auth-guard` program.

// A review is mostly small allocations, and glibc's allocator would take a fifth of its time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    aws_auth_guard::run()
}
