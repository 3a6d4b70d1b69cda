//! The commands that make a running process do something.

use clap::Subcommand;
use warmlog_apimachinery::Namespace;

use super::Format;

#[derive(Subcommand)]
pub enum ActionCommand {
    /// Run a failed key now, or every failed key of a controller, whatever the backoff
    #[command(after_help = "Examples:\n  warmlog retry website shop/blog\n  warmlog retry website")]
    Retry {
        #[command(flatten)]
        target: Target,
        /// NAMESPACE/NAME, or the name of a cluster-scoped object [default: every failed key]
        key: Option<String>,
    },
    /// Make one key of a controller due, or all of them
    #[command(after_help = "Examples:\n  warmlog trigger website shop/blog\n  warmlog trigger website")]
    Trigger {
        #[command(flatten)]
        target: Target,
        /// NAMESPACE/NAME, or the name of a cluster-scoped object [default: every key]
        key: Option<String>,
    },
    /// Keep a controller from starting attempts until it is resumed, also across restarts
    #[command(after_help = "Example:\n  warmlog pause website")]
    Pause(Target),
    /// Let a paused controller run what has become due
    #[command(after_help = "Example:\n  warmlog resume website")]
    Resume(Target),
    /// Make the feeds of a resource list again
    #[command(after_help = "Example:\n  warmlog relist pods -n shop")]
    Relist {
        /// A resource, named as in kubectl
        resource: String,
        /// Only the feeds that cover this namespace
        #[arg(short, long)]
        namespace: Option<Namespace>,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(clap::Args)]
pub struct Target {
    /// The controller's name, as `warmlog status` shows it
    pub controller: String,
    #[command(flatten)]
    pub format: Format,
}
