//! Finding tools by BM25. Each endpoint has its own index, so a reload rebuilds only what has changed, and the
//! weight of a word comes only from the tools that the caller may see.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use rust_stemmers::{Algorithm, Stemmer};

use super::{Endpoint, Route};
use crate::identity::Caller;
use crate::text;

const SATURATION: f32 = 1.2;
const LENGTH_EFFECT: f32 = 0.75;
const MAX_QUERY_BYTES: usize = 2000;
const MAX_PROSE_BYTES: usize = 500;
const FILLERS: [&str; 24] = [
    "a", "an", "and", "are", "as", "at", "be", "by", "for", "from", "i", "in", "is", "it", "me", "my", "of",
    "on", "or", "that", "the", "this", "to", "with",
];

#[derive(Default)]
pub struct Index {
    /// For each word, the positions of the tools that have it, with its weighted count there.
    postings: HashMap<String, Vec<(u32, f32)>>,
    lengths: Vec<f32>,
}

impl Index {
    pub fn of(endpoint: &Endpoint) -> Self {
        let (mut index, mut stems) = (Self::default(), Stems::default());
        for (position, route) in (0..).zip(&endpoint.routes) {
            let (tool, description) = (&route.tool, route.method().map_or("", |method| &method.description));
            let description = text::clip(description, MAX_PROSE_BYTES);
            // The two names are mostly the same words.
            let fields = [
                (&*route.name, 1.5),
                (&tool.method, 1.5),
                (&tool.summary, 2.0),
                (&description, 1.0),
                (&endpoint.name, 1.0),
                (&endpoint.title, 1.0),
            ];
            let params = route.tool.params().map(|(key, ..)| (key, 1.0));
            let mut counts: HashMap<String, f32> = HashMap::new();
            for (field, weight) in fields.into_iter().chain(params) {
                stems.of(field).into_iter().for_each(|word| *counts.entry(word).or_default() += weight);
            }
            index.lengths.push(counts.values().sum());
            counts
                .into_iter()
                .for_each(|(word, count)| index.postings.entry(word).or_default().push((position, count)));
        }
        index
    }
}

/// The best `limit` tools for `query` that `caller` sees, each with its endpoint. The first search of an
/// endpoint builds its index, so this may block.
pub fn search(
    endpoints: &[Arc<Endpoint>],
    caller: &Caller,
    query: &str,
    limit: usize,
) -> Vec<(Arc<Endpoint>, Arc<Route>)> {
    let is_shown = Vec::from_iter(
        endpoints
            .iter()
            .map(|endpoint| Vec::from_iter(endpoint.routes.iter().map(|route| route.access.shows(caller)))),
    );
    let lengths = endpoints
        .iter()
        .zip(&is_shown)
        .flat_map(|(endpoint, is_shown)| endpoint.index().lengths.iter().zip(is_shown));
    let (count, total) = lengths
        .filter(|(_, is_shown)| **is_shown)
        .fold((0.0, 0.0), |(count, total), (length, _)| (count + 1.0, total + length));

    let mut scores = Vec::from_iter(endpoints.iter().map(|endpoint| vec![0.0_f32; endpoint.routes.len()]));
    for word in BTreeSet::from_iter(Stems::default().of(&text::clip(query, MAX_QUERY_BYTES))) {
        let holders = || {
            let all = endpoints
                .iter()
                .enumerate()
                .filter_map(|(at, endpoint)| Some((at, endpoint.index().postings.get(&word)?)));
            all.flat_map(|(at, postings)| {
                postings.iter().map(move |&(tool, count)| (at, tool as usize, count))
            })
            .filter(|&(at, tool, _)| is_shown[at][tool])
        };
        let holding = holders().count() as f32;
        let rarity = (1.0 + (count - holding + 0.5) / (holding + 0.5)).ln();
        for (at, tool, frequency) in holders() {
            let length =
                1.0 - LENGTH_EFFECT + LENGTH_EFFECT * endpoints[at].index().lengths[tool] * count / total;
            scores[at][tool] += rarity * frequency * (SATURATION + 1.0) / (frequency + SATURATION * length);
        }
    }
    let all = scores
        .iter()
        .enumerate()
        .flat_map(|(at, scores)| scores.iter().enumerate().map(move |(tool, score)| (*score, at, tool)));
    let mut hits = Vec::from_iter(all.filter(|(score, ..)| *score > 0.0));
    let best_first = |a: &(f32, usize, usize), b: &(f32, usize, usize)| {
        b.0.total_cmp(&a.0).then((a.1, a.2).cmp(&(b.1, b.2)))
    };
    if hits.len() > limit {
        hits.select_nth_unstable_by(limit, best_first);
        hits.truncate(limit);
    }
    hits.sort_by(best_first);
    hits.into_iter()
        .map(|(_, at, tool)| (Arc::clone(&endpoints[at]), Arc::clone(&endpoints[at].routes[tool])))
        .collect()
}

/// Remembers stems, since a document repeats its words.
#[derive(Default)]
struct Stems(HashMap<String, String>);

impl Stems {
    fn of(&mut self, text: &str) -> Vec<String> {
        let words = text.split(|c: char| !c.is_alphanumeric()).flat_map(parts).map(str::to_lowercase);
        let stem = |word: String| {
            self.0
                .entry(word)
                .or_insert_with_key(|word| Stemmer::create(Algorithm::English).stem(word).into())
                .clone()
        };
        words.filter(|word| !FILLERS.contains(&word.as_str())).map(stem).collect()
    }
}

/// The parts of a name in camel case. A script without spaces gives one for each character.
fn parts(word: &str) -> Vec<&str> {
    let chars = Vec::from_iter(word.char_indices());
    let is_unspaced = |c: char| c >= '\u{2E80}';
    let is_start = |at: &usize| {
        let (before, own, after) = (chars[at - 1].1, chars[*at].1, chars.get(at + 1).map(|(_, c)| *c));
        let ends_acronym =
            after.is_some_and(|after| after.is_lowercase()) && !(after == Some('s') && at + 2 == chars.len());
        is_unspaced(before)
            || is_unspaced(own)
            || (own.is_uppercase() && (!before.is_uppercase() || ends_acronym))
    };
    let cuts = Vec::from_iter(
        [0].into_iter().chain((1..chars.len()).filter(is_start).map(|at| chars[at].0)).chain([word.len()]),
    );
    cuts.windows(2).map(|cut| &word[cut[0]..cut[1]]).filter(|part| !part.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_split_and_words_are_stemmed() {
        assert_eq!(
            Stems::default().of("eth_getBlockByHash, HTTPServer IDs of 订单"),
            ["eth", "get", "block", "hash", "http", "server", "id", "订", "单"]
        );
    }
}
