//! The steps by which a schema gives up detail to fit.

/// How much of a schema is shown.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Detail {
    /// Levels of arrays and objects.
    pub depth: usize,
    /// The bytes of a param's own description.
    pub top_prose: usize,
    /// The bytes of each description below that.
    pub prose: usize,
    /// The bytes of one enum or pattern.
    pub enum_bytes: usize,
    /// Whether bounds and defaults are shown, and lost keywords told of.
    pub has_notes: bool,
}

impl Detail {
    /// From most to least. Words go before structure does, since a model can do more without them.
    pub const LADDER: [Self; 9] = [
        Self::new(10, 1000, 1000, 8000),
        Self::new(10, 500, 120, 4000),
        Self::new(10, 300, 0, 2000),
        Self::new(5, 300, 0, 1000),
        Self::new(3, 300, 60, 1000),
        Self::new(2, 200, 0, 500),
        Self::new(1, 120, 0, 200),
        Self::new(0, 60, 0, 100),
        Self {
            has_notes: false,
            ..Self::new(0, 0, 0, 0)
        },
    ];

    /// Just enough to name a type.
    pub const OUTLINE: [Self; 3] = [
        Self {
            has_notes: false,
            ..Self::new(2, 0, 0, 200)
        },
        Self {
            has_notes: false,
            ..Self::new(1, 0, 0, 200)
        },
        Self {
            has_notes: false,
            ..Self::new(0, 0, 0, 200)
        },
    ];

    const fn new(depth: usize, top_prose: usize, prose: usize, enum_bytes: usize) -> Self {
        Self {
            depth,
            top_prose,
            prose,
            enum_bytes,
            has_notes: true,
        }
    }
}
