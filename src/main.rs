fn main() -> std::process::ExitCode {
    aws_auth_guard::run()
}
