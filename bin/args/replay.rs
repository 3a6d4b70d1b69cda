//! The flags of `warmlog replay`.

use std::path::PathBuf;

use warmlog_hook::HookUrl;
use warmlog_inspect::history::Pattern;
use warmlog_inspect::recording::When;

use super::Format;

#[derive(clap::Args)]
pub struct ReplayArgs {
    /// Where the hook listens now. With no path, each hook keeps the one in its manifest
    #[arg(long, value_name = "URL")]
    pub hook: HookUrl,
    /// The controller's name, if the store has several
    #[arg(long, value_name = "NAME")]
    pub controller: Option<String>,
    /// A parent, as NAMESPACE/NAME or NAME [default: all]
    #[arg(long = "key", value_name = "KEY", value_delimiter = ',')]
    pub keys: Vec<String>,
    /// Only calls after a time such as 10:32 in UTC, an age such as 15m, or a position such as @1042
    #[arg(long, value_name = "WHEN")]
    pub since: Option<When>,
    /// Only calls up to then
    #[arg(long, value_name = "WHEN")]
    pub until: Option<When>,
    /// A file of Secrets that stand in for those of the same names, whose bodies are not recorded
    #[arg(long = "stand-in", value_name = "FILE")]
    pub stand_ins: Vec<PathBuf>,
    /// A path to leave out of the comparison, such as status.lastSync or annotations[example.com/id]
    #[arg(long = "ignore", value_name = "PATH")]
    pub ignored: Vec<Pattern>,
    #[command(flatten)]
    pub format: Format,
}
