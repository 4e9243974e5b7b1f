//! Finding the matches of a query.

use super::filter::Patterns;
use super::{Path, Segment, Selector};
use crate::jsonrpc::{JsonKind, JsonSlice, raw};
use crate::support::work::{Effort, Spent};

/// Why a search has ended before its last match.
#[derive(Debug)]
pub enum Stop {
    /// Whoever is given the matches wants no more.
    Enough,
    /// The effort is spent.
    Spent,
    /// A `..` has met more levels than a stack can hold.
    TooDeep,
}

impl From<Spent> for Stop {
    fn from(Spent: Spent) -> Self {
        Self::Spent
    }
}

/// Is given each match in turn.
pub type Visit<'v, 'a> = &'v mut dyn FnMut(JsonSlice<'a>) -> Result<(), Stop>;

/// Where a query that has no match has last had one.
pub struct DeadEnd<'a> {
    /// How much of the query's text leads there.
    pub length: usize,
    /// The first value there.
    pub value: JsonSlice<'a>,
    /// Whether the next step names a key or an index, and so was meant to match.
    pub is_mistake: bool,
}

pub(super) struct Search<'e, 'a> {
    pub root: JsonSlice<'a>,
    pub effort: &'e Effort,
    pub patterns: Patterns,
}

impl Path {
    /// Gives `visit` each match in `root`.
    pub fn select<'a>(
        &self,
        root: JsonSlice<'a>,
        effort: &Effort,
        visit: Visit<'_, 'a>,
    ) -> Result<(), Stop> {
        Search::new(root, effort).follow(&self.segments, root, visit)
    }

    /// For a query with no match in `root`: where that became clear.
    pub fn dead_end<'a>(
        &self,
        root: JsonSlice<'a>,
        effort: &Effort,
    ) -> Result<Option<DeadEnd<'a>>, Stop> {
        let search = Search::new(root, effort);
        for (count, next) in self.segments.iter().enumerate().rev() {
            if let [Some(value), _] = search.first_two(&self.segments[..count], root)? {
                let is_named = |selector: &Selector| {
                    matches!(selector, Selector::Name(_) | Selector::Index(_))
                };
                return Ok(Some(DeadEnd {
                    length: next.offset,
                    value,
                    is_mistake: next.selectors.iter().all(is_named),
                }));
            }
        }
        Ok(None)
    }

    /// Its first two matches in `root`.
    pub fn first_two<'a>(
        &self,
        root: JsonSlice<'a>,
        effort: &Effort,
    ) -> Result<[Option<JsonSlice<'a>>; 2], Stop> {
        Search::new(root, effort).first_two(&self.segments, root)
    }
}

impl<'e, 'a> Search<'e, 'a> {
    fn new(root: JsonSlice<'a>, effort: &'e Effort) -> Self {
        Self {
            root,
            effort,
            patterns: Patterns::default(),
        }
    }

    pub fn first_two(
        &self,
        segments: &[Segment],
        start: JsonSlice<'a>,
    ) -> Result<[Option<JsonSlice<'a>>; 2], Stop> {
        let mut found = [None, None];
        let ended = self.follow(segments, start, &mut |value| match &mut found {
            [first @ None, _] => {
                *first = Some(value);
                Ok(())
            }
            [_, second] => {
                *second = Some(value);
                Err(Stop::Enough)
            }
        });
        match ended {
            Ok(()) | Err(Stop::Enough) => Ok(found),
            Err(stop) => Err(stop),
        }
    }

    pub fn follow(
        &self,
        segments: &[Segment],
        value: JsonSlice<'a>,
        visit: Visit<'_, 'a>,
    ) -> Result<(), Stop> {
        self.effort.step()?;
        match segments.split_first() {
            None => visit(value),
            Some((segment, rest)) => self.apply(segment, value, 0, &mut |found| {
                self.follow(rest, found, visit)
            }),
        }
    }

    fn apply(
        &self,
        segment: &Segment,
        value: JsonSlice<'a>,
        depth: usize,
        visit: Visit<'_, 'a>,
    ) -> Result<(), Stop> {
        for selector in &segment.selectors {
            self.effort.step()?;
            self.pick(selector, value, visit)?;
        }
        if segment.is_descendant {
            for child in children(value) {
                if depth == raw::MAX_DEPTH {
                    return Err(Stop::TooDeep);
                }
                self.apply(segment, child, depth + 1, visit)?;
            }
        }
        Ok(())
    }

    fn pick(
        &self,
        selector: &Selector,
        value: JsonSlice<'a>,
        visit: Visit<'_, 'a>,
    ) -> Result<(), Stop> {
        match *selector {
            Selector::Name(ref name) => value.get(name).map_or(Ok(()), visit),
            Selector::Wildcard => children(value).try_for_each(visit),
            Selector::Index(index) => {
                let index = if index < 0 {
                    index + value.items().count() as i64
                } else {
                    index
                };
                let item = usize::try_from(index)
                    .ok()
                    .and_then(|index| value.items().nth(index));
                item.map_or(Ok(()), visit)
            }
            Selector::Slice { start, end, step } => slice(value, [start, end], step, visit),
            Selector::Filter(ref test) => {
                for child in children(value) {
                    if self.holds(test, child)? {
                        visit(child)?;
                    }
                }
                Ok(())
            }
        }
    }
}

/// The items of a list, or the values of an object.
fn children(value: JsonSlice<'_>) -> impl Iterator<Item = JsonSlice<'_>> {
    value
        .items()
        .chain(value.members().map(|(_, member)| member))
}

fn slice<'a>(
    list: JsonSlice<'a>,
    bounds: [Option<i64>; 2],
    step: i64,
    visit: Visit<'_, 'a>,
) -> Result<(), Stop> {
    if step == 0 || list.kind() != JsonKind::Array {
        return Ok(());
    }
    let length = list.items().count() as i64;
    let [start, end] = bounds.map(|bound| bound.map(|at| if at < 0 { at + length } else { at }));
    let stride = step.unsigned_abs() as usize;
    if step > 0 {
        let [from, to] =
            [start.unwrap_or(0), end.unwrap_or(length)].map(|at| at.clamp(0, length) as usize);
        return list
            .items()
            .take(to)
            .skip(from)
            .step_by(stride)
            .try_for_each(visit);
    }
    let [to, from] =
        [start.unwrap_or(length), end.unwrap_or(-1)].map(|at| (at + 1).clamp(0, length) as usize);
    let offsets = list
        .items()
        .take(to)
        .skip(from)
        .map(|item| list.offset_of(item) as u32);
    let backwards = Vec::from_iter(offsets).into_iter().rev().step_by(stride);
    backwards
        .filter_map(|offset| list.at(offset as usize))
        .try_for_each(visit)
}
