//! How each server is run, and how it says that it is ready.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::options::Options;

pub const ROOT_TOKEN: &str = "bench";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Open,
    /// Has a root token, and so checks every request.
    Guarded,
    Encrypted,
    Valkey,
    Beanstalkd,
}

impl Kind {
    /// Also gives the address of a server that cannot pick a port itself.
    pub fn command(
        self,
        options: &Options,
        data: &Path,
        url: Option<&str>,
    ) -> Result<(Command, Option<SocketAddr>)> {
        match self {
            Self::Open | Self::Guarded | Self::Encrypted => {
                let mut command = ackq_command(options, data, url)?;
                command.envs((self == Self::Guarded).then_some(("ACKQ_ROOT_TOKEN", ROOT_TOKEN)));
                if self == Self::Encrypted {
                    let key_file = data.with_file_name("key");
                    fs::write(&key_file, "5".repeat(64))?;
                    command.arg("--encryption-key-file").arg(key_file);
                }
                Ok((command, None))
            }
            Self::Valkey => {
                let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
                Ok((valkey_command(options, data, address.port())?, Some(address)))
            }
            Self::Beanstalkd => Ok((beanstalkd_command(options, data)?, None)),
        }
    }

    /// The option that names its program.
    pub fn flag(self) -> &'static str {
        match self {
            Self::Open | Self::Guarded | Self::Encrypted => "--ackq",
            Self::Valkey => "--valkey",
            Self::Beanstalkd => "--beanstalkd",
        }
    }

    /// Where it listens, once its output says that it is ready.
    pub fn announced_address(self, output: &str, given: Option<SocketAddr>) -> Option<SocketAddr> {
        let line_after = |start| Some(output.split_once(start)?.1.split_once('\n')?.0.trim());
        match self {
            Self::Open | Self::Guarded | Self::Encrypted => {
                line_after("ackq is listening on http://")?.parse().ok()
            }
            Self::Valkey => given.filter(|_| output.contains("Ready to accept connections")),
            // Its descriptor comes first.
            Self::Beanstalkd => line_after("bind ")?.split_once(' ')?.1.parse().ok(),
        }
    }
}

/// The program that is measured, without this shell's settings for it.
pub fn ackq(options: &Options) -> Result<Command> {
    let beside_this = std::env::current_exe()?.with_file_name("ackq");
    let mut command = Command::new(options.ackq.as_ref().unwrap_or(&beside_this));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("ACKQ_")) {
        command.env_remove(name);
    }
    Ok(command)
}

fn ackq_command(options: &Options, data: &Path, url: Option<&str>) -> Result<Command> {
    let mut command = ackq(options)?;
    command
        .args(["start", "--port", "0", "--store"])
        .arg(url.map_or(data, Path::new))
        .arg("--home")
        .arg(data.with_file_name("home"));
    Ok(command)
}

/// Valkey's defaults, but with every write synced, and without the snapshots that its log makes needless.
fn valkey_command(options: &Options, data: &Path, port: u16) -> Result<Command> {
    fs::create_dir_all(data)?;
    let mut command = Command::new(&options.valkey);
    command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--dir"]).arg(data);
    command.args(["--appendonly", "yes", "--appendfsync", "always", "--save", ""]);
    Ok(command)
}

fn beanstalkd_command(options: &Options, data: &Path) -> Result<Command> {
    fs::create_dir_all(data)?;
    let mut command = Command::new(options.beanstalkd.as_ref().context("--beanstalkd was not given")?);
    command.args(["-V", "-l", "127.0.0.1", "-p", "0", "-f", "0", "-z", "1048576", "-b"]).arg(data);
    Ok(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_address_is_taken_only_from_a_whole_line() {
        let line = "a note\nackq is listening on http://127.0.0.1:4321\n";
        assert_eq!(Kind::Open.announced_address(line, None), "127.0.0.1:4321".parse().ok());
        assert_eq!(Kind::Open.announced_address(&line[..line.len() - 2], None), None);
    }
}
