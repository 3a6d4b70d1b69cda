//! `warmlog tree`.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use warmlog_admin::StoreClient;
use warmlog_engine::text::human_duration;
use warmlog_inspect::history::{Node, NodeState, Termination, TreeQuery, TreeReport};

use crate::args::TreeArgs;
use crate::changes::line;
use crate::output;

pub async fn show(store: &StoreClient, args: TreeArgs) -> Result<()> {
    let (resource, namespace, name) = args.object.resolve().await?;
    let report = store.ask(TreeQuery { resource, namespace, name, at: args.at }).await?;
    output::notices(&report.notices);
    output::report(&report, args.format.output, print)
}

fn print(TreeReport { object, termination, .. }: &TreeReport) -> io::Result<()> {
    let mut out = io::stdout().lock();
    line(&mut out, 0, &describe(object, None))?;
    for (title, branches) in [("Owners:", (|node| &node.owners) as Branches), ("Dependents:", |node| &node.dependents)]
    {
        if !branches(object).is_empty() {
            writeln!(out, "\n{title}")?;
            print_branches(&mut out, object, branches, "")?;
        }
    }
    termination.iter().try_for_each(|termination| print_termination(&mut out, termination))
}

type Branches = fn(&Node) -> &Vec<Node>;

fn print_branches(out: &mut dyn Write, parent: &Node, branches: Branches, indent: &str) -> io::Result<()> {
    for (index, node) in branches(parent).iter().enumerate() {
        let (fork, stem) = if index + 1 == branches(parent).len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        line(out, 0, &format!("{indent}{fork}{}", describe(node, Some(parent))))?;
        print_branches(out, node, branches, &format!("{indent}{stem}"))?;
    }
    Ok(())
}

fn describe(node: &Node, parent: Option<&Node>) -> String {
    let mut remarks = Vec::new();
    remarks.extend(match node.state {
        NodeState::Present => None,
        NodeState::Gone => Some(format!("no longer exists (UID {})", node.uid)),
        NodeState::Invalid => {
            Some("the reference is invalid: a cluster-scoped object cannot have a namespaced owner".into())
        }
        NodeState::NotRecorded => Some("not recorded".into()),
        NodeState::NotFollowed => Some("not followed again".into()),
    });
    remarks.extend(node.deletion_timestamp.map(|time| format!("being deleted ({time:.0})")));
    if !node.finalizers.is_empty() {
        remarks.push(format!(
            "{} {}",
            if node.deletion_timestamp.is_some() { "held by" } else { "finalizers:" },
            node.finalizers.join(", ")
        ));
    }
    if node.blocks_owner
        && parent.is_some_and(|parent| parent.finalizers.iter().any(|finalizer| finalizer == "foregroundDeletion"))
    {
        remarks.push("its owner's deletion waits for it".into());
    }
    let namespace = node.namespace.as_ref().filter(|_| parent.is_none_or(|parent| parent.namespace != node.namespace));
    let namespace = namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    format!("{}/{}{namespace}  {}", node.kind, node.name, remarks.join("; ")).trim_end().into()
}

fn print_termination(
    out: &mut dyn Write,
    Termination { remaining, estimate_seconds, conditions }: &Termination,
) -> io::Result<()> {
    writeln!(
        out,
        "\n{}",
        if remaining.is_empty() {
            "None of the recorded objects is left in it."
        } else {
            "Left in it, of what is recorded:"
        }
    )?;
    for left in remaining {
        line(out, 1, &format!("{} {}", left.count, left.resource))?;
        left.held.iter().try_for_each(|node| line(out, 2, &describe(node, Some(node))))?;
    }
    if let Some(seconds) = estimate_seconds {
        writeln!(
            out,
            "Its pods have up to {} of their grace periods left.",
            human_duration(Duration::from_secs(*seconds))
        )?;
    }
    conditions.iter().try_for_each(|message| line(out, 0, &format!("The namespace controller says: {message}")))
}
