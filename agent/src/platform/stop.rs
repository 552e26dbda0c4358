//! What the system and an agent tell each other when the agent ends.

/// How the system asks an agent to end.
pub enum StopRequest {
    /// Finish the current leases, and take no more.
    Drain,
    Stop,
}

/// Why an agent ended, for a service manager that does not read its exit code.
#[cfg_attr(unix, allow(dead_code))]
pub struct AgentFailure {
    pub message: String,
    pub is_bad_input: bool,
}
