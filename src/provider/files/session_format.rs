//! A format as the session's own settings make it.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::datasource::file_format::FileFormat;
use datafusion::execution::SessionState;

/// DataFusion's own format of this name, or the one that the application has put in its place.
pub fn session_format(
    state: &SessionState,
    name: &str,
    options: &HashMap<String, String>,
) -> Result<Arc<dyn FileFormat>> {
    let missing =
        || headwater_base::Error::unsupported(format!("the context has no format {name}"));
    state.get_file_format_factory(name).ok_or_else(missing)?.create(state, options)
}
