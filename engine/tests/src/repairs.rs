//! What a feed asks for when it cannot resume.

use warmlog_engine::Intervention;
use warmlog_engine::feed::{End, Fault, FaultKind, Page, Query, Reply, Request, Source};
use warmlog_store::record::ListReason::*;
use warmlog_store::{Key, Record};

use crate::server::fault;
use crate::world::*;

impl World {
    /// The Pods' feed is told of a gap.
    fn open_gap(&mut self) {
        self.server.compact();
        self.reply(PODS, fault(FaultKind::Expired));
    }

    /// Lets the server answer until the Pods' feed makes such a request.
    pub fn until_request(&mut self, is_it: impl Fn(&Request) -> bool) {
        while !is_it(&self.feeds[PODS].next.request) {
            assert!(self.exchange(PODS), "the request never came");
        }
    }

    /// What the Pods' feed lists or audits until it has nothing more to do.
    pub fn queries(&mut self) -> Vec<Query> {
        let mut queries = Vec::new();
        loop {
            if let Request::List(query) | Request::Audit(query) = &self.feeds[PODS].next.request {
                queries.push(query.clone());
            }
            if !self.exchange(PODS) {
                return queries;
            }
        }
    }

    pub fn touch_pods(&mut self, namespace: &str, count: usize) {
        for number in 0..count {
            let mark = self.server.version;
            self.server.edit("Pod", &Key::new(Some(namespace), &number.to_string()), |pod| pod["spec"] = mark.into());
        }
    }
}

fn is_fetch(request: &Request) -> bool {
    matches!(request, Request::List(Query::Keys { .. }))
}

#[test]
fn a_gap_fetches_logs_and_triggers_only_the_differences() {
    let mut world = World::settled(&["a", "b", "c", "d"]);
    let cursor = world.table(PODS).version().unwrap();
    world.put_pod("b-0", "b");
    world.server.delete("Pod", &key("d-0"));
    let before = world.log.len();
    world.open_gap();
    assert_eq!(
        world.queries(),
        [Query::Metadata(Source::AtLeast(cursor)), Query::Keys { keys: vec![key("b-0")], at: None }]
    );
    world.assert_in_step();
    assert_eq!((world.repairs(PODS), world.relists(PODS)), (vec![(Gap, 1)], vec![]));
    assert_eq!(world.log[before..].iter().filter(|(_, record)| matches!(record, Record::Put { .. })).count(), 1);
    assert_eq!(world.succeed_all(), ["b", "d"]);
}

#[test]
fn a_gap_after_an_outage_is_repaired_at_once_and_one_right_after_a_gap_is_not() {
    let mut world = World::settled(&["a"]);
    (0..10).for_each(|_| world.reply(PODS, fault(FaultKind::Other)));
    for is_first in [true, false] {
        world.until_request(|request| *request == Request::Read);
        world.open_gap();
        assert_eq!(world.feeds[PODS].next.after.is_zero(), is_first);
    }
}

#[test]
fn an_object_that_changes_again_is_fetched_as_it_was_at_the_metadatas_version() {
    let mut world = World::settled(&["a", "b"]);
    world.put_pod("a-0", "a");
    world.put_pod("b-0", "b");
    world.open_gap();
    world.until_request(is_fetch);
    let then = world.server.clone();
    world.put_pod("a-0", "b");
    world.server.delete("Pod", &key("b-0"));
    world.until_request(|request| matches!(request, Request::Watch { .. }));

    let now = std::mem::replace(&mut world.server, then);
    world.assert_in_step();
    world.server = now;
    world.sync();
    world.assert_in_step();
}

#[test]
fn a_repair_that_is_cut_short_removes_nothing_and_starts_over() {
    for (crash, while_fetching) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut world = World::settled(&["a", "b", "c", "d", "e", "f", "g"]);
        world.server.delete("Pod", &key("a-0"));
        world.put_pod("b-0", "b");
        world.open_gap();
        world.until_request(|request| if while_fetching { is_fetch(request) } else { *request == Request::NextPage });
        if crash {
            world.boot()
        } else {
            world.reply(PODS, fault(FaultKind::Expired))
        }
        assert_eq!((world.table(PODS).count(), world.running().len()), (7, 0));

        world.sync();
        world.assert_in_step();
        assert_eq!(world.repairs(PODS), if crash { vec![(Gap, 1), (Unfinished, 1)] } else { vec![(Gap, 2)] });
        assert_eq!((world.relists(PODS), world.succeed_all()), (vec![], vec!["b".into(), "a".into()]));
    }
}

#[test]
fn a_namespace_or_the_whole_feed_is_listed_where_that_is_cheaper() {
    let mut world = World::new();
    world.touch_pods("small", 20);
    world.touch_pods("large", 300);
    world.restart();
    world.touch_pods("small", 20);
    world.touch_pods("large", 1);
    world.open_gap();
    let keys = vec![Key::new(Some("large"), "0")];
    assert_eq!(world.queries()[1..], [Query::Namespace("small".into()), Query::Keys { keys, at: None }]);
    world.assert_in_step();

    world.touch_pods("small", 20);
    world.touch_pods("large", 100);
    world.open_gap();
    assert_eq!(world.queries()[1..], [Query::Bodies(Source::AtLeast(world.server.version))]);
    world.assert_in_step();
    assert_eq!((world.repairs(PODS), world.relists(PODS)), (vec![(Gap, 2)], vec![(Gap, 1)]));
}

#[test]
fn a_server_with_no_metadata_form_is_asked_for_it_once() {
    let mut world = World::settled(&["a"]);
    world.server.no_metadata_form = true;
    for _ in 0..2 {
        world.put_pod("a-0", "a");
        world.open_gap();
        world.sync();
        world.assert_in_step();
    }
    assert_eq!((world.repairs(PODS), world.relists(PODS)), (vec![(Gap, 1)], vec![(Gap, 2)]));
}

#[test]
fn a_list_that_is_asked_for_during_a_repair_follows_it() {
    let mut world = World::settled(&["a"]);
    world.open_gap();
    world.until_request(|request| *request == Request::NextPage);
    world.engine.intervene(Intervention::Relist { resource: "pods".into(), namespace: None }).unwrap();
    world.sync();
    assert_eq!((world.repairs(PODS), world.relists(PODS)), (vec![(Gap, 1)], vec![(Asked, 1)]));
}

#[test]
fn a_list_that_is_too_slow_goes_to_pages_and_is_completed_by_a_repair() {
    let mut world = World::new();
    world.touch_pods("ns", 100);
    world.boot();
    world.until_request(|request| *request == Request::NextPage);
    world.reply(PODS, Reply::Failed(Fault::other("the server's minute is over")));
    world.until_request(|request| *request == Request::List(Query::Bodies(Source::Pages)));

    world.reply(PODS, Reply::Page(Page { is_resumable: true, ..Page::default() }));
    world.reply(PODS, Reply::Failed(Fault::other("one page failed")));
    assert_eq!(world.feeds[PODS].next.request, Request::NextPage);
    world.reply(PODS, Reply::Page(Page { end: Some(End::Mixed), ..Page::default() }));
    assert_eq!(world.queries(), [Query::Metadata(Source::Latest), Query::Namespace("ns".into())]);
    world.sync();
    world.assert_in_step();
    assert!(world.engine.is_ready());
}
