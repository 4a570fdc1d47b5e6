mod aws_auth;
mod policy;
mod text;
pub fn run() -> std::process::ExitCode {
    std::process::ExitCode::SUCCESS
}
