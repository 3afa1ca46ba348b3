(bus STRING, since BIGINT, reports BIGINT, top DOUBLE, mean DOUBLE);

SELECT bus, MIN(ts), COUNT(*), MAX(speed), AVG(speed)
FROM TABLE(TUMBLE(TABLE Gps, DESCRIPTOR(rt), INTERVAL '1' MINUTE))
GROUP BY bus, window_start, window_end
HAVING MAX(speed) > 60
