use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use tokio::process::{Child, Command};

/// A child and all that it starts. A Ctrl-C at the terminal does not reach them. Dropped before the child
/// has been waited for, it kills them all.
pub struct ProcessGroup {
    leader: Child,
    /// None once there is nothing more to end.
    id: Option<u32>,
}

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        #[cfg(unix)]
        command.process_group(0);
        #[cfg(windows)]
        {
            const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
            command.creation_flags(CREATE_NEW_PROCESS_GROUP);
        }
        let leader = command.spawn()?;
        Ok(Self { id: leader.id(), leader })
    }

    pub fn leader(&mut self) -> &mut Child {
        &mut self.leader
    }

    /// Waits for the child alone. What it chose to leave running is left.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.leader.wait().await?;
        self.id = None;
        Ok(status)
    }

    /// Asks them all to end, and kills whoever is left once the child has ended or `grace` has passed.
    pub async fn end(mut self, grace: Duration) {
        if let Some(id) = self.id {
            signal_all(id, false);
            let _ = tokio::time::timeout(grace, self.leader.wait()).await;
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            signal_all(id, true);
        }
    }
}

#[cfg(unix)]
fn signal_all(group: u32, by_force: bool) {
    use rustix::process::{Pid, Signal, kill_process_group};

    if let Some(group) = Pid::from_raw(group as i32) {
        let _ = kill_process_group(group, if by_force { Signal::KILL } else { Signal::TERM });
    }
}

/// Windows has no polite way to end a console program, and finds a tree only while its root lives.
#[cfg(windows)]
fn signal_all(root: u32, _by_force: bool) {
    let _ = std::process::Command::new("taskkill").args(["/F", "/T", "/PID", &root.to_string()]).output();
}
