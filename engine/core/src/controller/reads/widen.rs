//! Keeping a read set small, and free of secrets. A wider read stands for a narrower one, so no trigger is lost.

use std::collections::{BTreeMap, BTreeSet};

use warmlog_store::record::{Members, Read};

pub const MAX_READS: usize = 256;
/// Of a name, a selector or an index value.
const MAX_TEXT_BYTES: usize = 1024;

/// `is_secret` says whether some text of a read must stay off the disk.
pub(super) fn storable(read: Read, is_secret: impl Fn(&str) -> bool) -> Read {
    let is_storable = |text: &str| text.len() <= MAX_TEXT_BYTES && !is_secret(text);
    match &read.members {
        _ if !read.namespace.as_deref().is_none_or(is_storable) => whole_cache(&read),
        Members::Named(text) | Members::Labelled(text) | Members::OwnedBy(text) | Members::Indexed(_, text)
            if !is_storable(text) =>
        {
            whole_namespace(&read)
        }
        _ => read,
    }
}

/// Widens the largest groups of reads to their namespace, and if that is not enough, to their cache.
pub(super) fn within_limit(mut reads: BTreeSet<Read>) -> BTreeSet<Read> {
    for widen in [whole_namespace, whole_cache] {
        if reads.len() <= MAX_READS {
            break;
        }
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        reads.iter().for_each(|read| groups.entry(widen(read)).or_default().push(read.clone()));
        let mut groups = Vec::from_iter(groups.into_iter().filter(|(_, narrow)| narrow.len() > 1));
        groups.sort_by_key(|(_, narrow)| narrow.len());
        while reads.len() > MAX_READS
            && let Some((wide, narrow)) = groups.pop()
        {
            narrow.iter().for_each(|read| _ = reads.remove(read));
            reads.insert(wide);
        }
    }
    reads
}

fn whole_namespace(read: &Read) -> Read {
    Read { cache: read.cache, namespace: read.namespace.clone(), members: Members::All }
}

fn whole_cache(read: &Read) -> Read {
    Read { cache: read.cache, namespace: None, members: Members::All }
}

#[cfg(test)]
mod tests {
    use warmlog_store::record::CacheId;

    use super::*;

    fn named(cache: u64, namespace: u16, name: u16) -> Read {
        let namespace = Some(namespace.to_string().into());
        Read { cache: CacheId(cache), namespace, members: Members::Named(name.to_string().into()) }
    }

    #[test]
    fn a_set_fits_the_limit_and_still_stands_for_every_read() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let namespaces = rng.u16(1..600);
            let count = rng.usize(..1000);
            let reads =
                BTreeSet::from_iter((0..count).map(|_| named(rng.u64(..3), rng.u16(..namespaces), rng.u16(..))));
            let kept = within_limit(reads.clone());
            let is_covered =
                |read| [read, &whole_namespace(read), &whole_cache(read)].iter().any(|it| kept.contains(it));
            assert!(kept.len() <= MAX_READS && reads.iter().all(is_covered), "seed {seed}");
            assert!(reads.len() > MAX_READS || kept == reads, "seed {seed}");
        }
    }

    #[test]
    fn only_the_largest_group_is_widened() {
        let few = [named(1, 1, 1), named(1, 1, 2)];
        let reads = (0..300).map(|name| named(1, 0, name)).chain(few.clone());
        let expected = BTreeSet::from_iter(few.into_iter().chain([whole_namespace(&named(1, 0, 0))]));
        assert_eq!(within_limit(reads.collect()), expected);
    }
}
