//! What the local disk holds after a kill, after a power cut, and once it has been full.

#[cfg(unix)]
mod full_disk;
mod kills;
#[cfg(unix)]
mod power_loss;

use crate::model::{MODES, Mode, Model};

fn mode(name: &str) -> &'static Mode {
    MODES.iter().find(|mode| mode.name == name).unwrap()
}

/// Makes `t` anew by the statement `create`, with most of its rows.
fn replacement(model: &mut Model, create: &str) -> String {
    model.rows.retain(|row| row.id % 3 > 0);
    let replace = create.replacen("CREATE", "CREATE OR REPLACE", 1);
    format!("{replace} AS SELECT * FROM t WHERE id % 3 > 0")
}
