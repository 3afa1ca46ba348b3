(bus STRING, cruising DOUBLE, steps BIGINT, slowest DOUBLE);

SELECT bus, cruising, steps, slowest FROM Gps MATCH_RECOGNIZE (
    PARTITION BY bus
    ORDER BY rt
    MEASURES A.speed AS cruising, COUNT(B.speed) AS steps, C.speed AS slowest
    AFTER MATCH SKIP PAST LAST ROW
    PATTERN (A B+ C)
    DEFINE
        A AS A.speed > 40,
        B AS B.speed < COALESCE(LAST(B.speed, 1), A.speed) AND B.speed >= 20,
        C AS C.speed < 20
)
