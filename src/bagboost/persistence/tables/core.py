"""Format tables of schemas, column encoders, trees and row fingerprints."""

import numpy as np

from bagboost.persistence.format_table import (
    EstimatorTable,
    RecordTable,
    StructuredArrayTable,
    map_fields,
)

_NODE_TABLE = StructuredArrayTable(
    "engine.model.nodes:NODE",
    np.dtype([("threshold", "f8"), ("feature", "i4"), ("child", "i4"), ("cover", "f4"), ("kind", "i4")]),
    map_fields("threshold feature child cover kind"),
)
_TERM_TABLE = StructuredArrayTable(
    "engine.matrix.derived_features:TERM",
    np.dtype(
        [
            ("center", "f8"),
            ("scale", "f8"),
            ("source", "i4"),
            ("start", "i4"),
            ("size", "i4"),
            ("weight", "f4"),
        ]
    ),
    map_fields("center scale source start size weight"),
)

TABLES: list[RecordTable | EstimatorTable] = [
    RecordTable(
        "TreeEnsemble",
        "engine.model.tree_ensemble:TreeEnsemble",
        map_fields("nodes derived_features", tree_offsets="roots", leaf_values="values"),
        structured_arrays={"nodes": _NODE_TABLE},
    ),
    RecordTable(
        "DerivedFeatures",
        "engine.matrix.derived_features:DerivedFeatures",
        map_fields("sources tables terms", table_offsets="table_starts", term_offsets="term_starts"),
        structured_arrays={"terms": _TERM_TABLE},
    ),
    RecordTable(
        "Schema",
        "data.schema.schema:Schema",
        map_fields("has_missing column_names encoders encoder_indices column_status"),
    ),
    RecordTable(
        "NumericEncoder", "data.schema.column_encoders:NumericEncoder", map_fields("kind origin text_format")
    ),
    RecordTable(
        "IntegerCodeEncoder",
        "data.schema.integer_code_encoder:IntegerCodeEncoder",
        map_fields("kind origin text_format categories"),
    ),
    RecordTable(
        "CategoricalEncoder",
        "data.schema.column_encoders:CategoricalEncoder",
        map_fields("categories is_ordered truncates_fractions"),
    ),
    RecordTable(
        "DatetimeEncoder",
        "data.schema.column_encoders:DatetimeEncoder",
        map_fields("origin text_format time_zone calendar_components"),
    ),
    RecordTable("TextEncoder", "data.text.encoder:TextEncoder", map_fields("category_encoder model")),
    RecordTable(
        "NgramModel", "data.text.ngram_model:NgramModel", map_fields("n_scores buckets coefficients")
    ),
    RecordTable(
        "TextFormat",
        "data.parsing.formats:TextFormat",
        map_fields(
            "unit has_magnitudes date_order last_year", missing_markers="missing", decimal_mark="decimal"
        ),
    ),
    RecordTable(
        "FileDialect",
        "data.parsing.locale_inference:FileDialect",
        map_fields(
            "separator date_order date_separators last_year has_all_units text_formats",
            decimal_mark="decimal",
            missing_markers="missing",
        ),
    ),
    RecordTable(
        "InputSignature",
        "data.schema.input_signature:InputSignature",
        map_fields("library n_columns categories column_names numeric_columns"),
    ),
    RecordTable(
        "RowFingerprint",
        "data.fingerprint.record:RowFingerprint",
        map_fields("n_rows unordered_digest ordered_digest n_sampled n_sampled_unique bloom_filter"),
    ),
]
