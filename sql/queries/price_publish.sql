INSERT INTO runmeter.price_schedules
    (version, position, content_hash, published_at, effective_from, models, contents)
VALUES ($1, $2, $3, $4, $5, $6, $7::text::json)
