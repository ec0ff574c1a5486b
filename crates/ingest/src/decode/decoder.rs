//! The [`Decoder`] trait.

use headwater_base::Result;

use crate::Skipped;
use crate::rows::Rows;
use crate::schema::Target;

/// Whole records, which any thread can decode without those before them.
pub type Piece = Box<dyn FnOnce(&Target) -> Result<Rows> + Send>;

/// Cuts one input into pieces, in order. It runs on one thread, so the work belongs in the pieces.
pub trait Decoder {
    /// The next piece, or `None` at the end. Unless it `may_wait`, a stream also gives `None` when
    /// it has no full piece at hand.
    fn cut(&mut self, target: &Target, may_wait: bool) -> Result<Option<Piece>>;

    /// The next rows, or `None` at the end.
    fn next(&mut self, target: &Target) -> Result<Option<Rows>> {
        self.cut(target, true)?.map(|piece| piece(target)).transpose()
    }

    /// Decodes rows with [unknown fields](Rows::has_unknown) again, for a table that has changed.
    fn decode_again(&self, rows: Rows, _: &Target) -> Result<Rows> {
        Ok(rows)
    }

    /// The lines so far that were in no piece.
    fn skipped(&self) -> Skipped {
        Skipped::default()
    }

    /// Whether the input is laid out as it is where the comma marks decimals.
    fn suggests_decimal_comma(&self) -> bool {
        false
    }
}
