package vector

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

const (
	secondsPerDay = 86400
	microsPerDay  = secondsPerDay * 1e6
	// maxYear keeps microseconds since 1970 within 64 bits.
	maxYear         = 290000
	longestSpelling = 64
)

// keepAsText is the remedy for those who cannot change what the source sends.
const keepAsText = "to keep such values, create the table with a string column, by `columns` or `type_mapping`"

var (
	errZeroDate  = errors.New("zero date")
	errNotDate   = errors.New("it is not a date or time that can be read; write it as 2024-02-29 13:05:00, with a zone if it has one; or, " + keepAsText)
	errNoSuchDay = errors.New("there is no such day; " + keepAsText)
	errDayMonth  = errors.New("day and month cannot be told apart; write the year first, as in 2024-02-29")
	errNotClock  = errors.New("it is not a time within one day; declare the column as STRING to keep such values")
	errEpochUnit = errors.New("it is not clear whether it counts seconds, milliseconds or microseconds; send it as text, as in 2024-02-29 13:05:00")

	errEpochOrDate = errors.New("it is not clear whether it spells a date or counts milliseconds; write it as 2024-02-29 13:05:00")
)

// dateTime is a wall-clock reading, in microseconds counted as if it were UTC, and its offset if it has one.
type dateTime struct {
	wall   int64
	offset int64 // Seconds east of UTC.
	zoned  bool
}

// cursor reads the fields of a date or time. After a mismatch bad stays set.
type cursor struct {
	s   []byte
	bad bool
}

func (c *cursor) number(least, most int) int {
	n, i := 0, 0
	for ; i < most && i < len(c.s) && c.s[i]-'0' <= 9; i++ {
		n = n*10 + int(c.s[i]-'0')
	}
	c.s = c.s[i:]
	c.bad = c.bad || i < least
	return n
}

func (c *cursor) skip(b byte) bool {
	found := len(c.s) > 0 && c.s[0] == b
	if found {
		c.s = c.s[1:]
	}
	return found
}

func (c *cursor) need(b byte) { c.bad = !c.skip(b) || c.bad }

// clock reads hh:mm[:ss[.fraction]] as microseconds. Digits below a microsecond are dropped.
func (c *cursor) clock() int64 {
	hour := c.number(1, 2)
	c.need(':')
	minute, second, micros := c.number(2, 2), 0, 0
	if c.skip(':') {
		second = c.number(2, 2)
		if c.skip('.') || c.skip(',') {
			before := len(c.s)
			micros = c.number(1, 6)
			for range 6 - (before - len(c.s)) {
				micros *= 10
			}
			_, c.s = leadingDigits(c.s)
		}
	}
	c.bad = c.bad || hour > 23 || minute > 59 || second > 59
	return int64(hour*3600+minute*60+second)*1e6 + int64(micros)
}

// zone reads what follows a clock: nothing, Z, UTC, GMT or an offset.
func (c *cursor) zone(m *dateTime) {
	c.skip(' ')
	if len(c.s) == 0 {
		return
	}
	m.zoned = true
	if (len(c.s) == 1 && c.s[0]|0x20 == 'z') || string(c.s) == "UTC" || string(c.s) == "GMT" {
		return
	}
	west := c.skip('-')
	if !west {
		c.need('+')
	}
	m.offset = int64(c.number(2, 2)) * 3600
	for _, unit := range [...]int64{60, 1} {
		if c.skip(':') || (len(c.s) > 0 && c.s[0] != ' ') {
			n := c.number(2, 2)
			m.offset += int64(n) * unit
			c.bad = c.bad || n > 59
		}
	}
	c.bad = c.bad || m.offset > 18*3600 || (len(c.s) > 0 && string(c.s) != " UTC")
	if west {
		m.offset = -m.offset
	}
}

func parseDateTime(s []byte) (dateTime, error) {
	c := cursor{s: s}
	negative := c.skip('-')
	c.skip('+')
	year := c.number(4, 6)
	if c.bad || len(c.s) == 0 || (c.s[0] != '-' && c.s[0] != '/' && c.s[0] != '.') {
		return parseSpelled(s)
	}
	separator := c.s[0]
	c.need(separator)
	month := c.number(1, 2)
	c.need(separator)
	day := c.number(1, 2)
	if !c.bad && (month == 0 || day == 0) {
		return dateTime{}, errZeroDate
	}
	if negative {
		year = -year
	}
	var m dateTime
	if c.skip('T') || c.skip(' ') || c.skip('t') || c.skip(':') {
		m.wall = c.clock()
	}
	c.zone(&m)
	if c.bad {
		return parseSpelled(s)
	}
	date := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	if month > 12 || (day > 28 && date.Day() != day) || year > maxYear || year < -maxYear {
		return m, errNoSuchDay
	}
	m.wall += date.Unix() * 1e6
	return m, nil
}

var (
	spelledDates = []string{
		"20060102", "2 Jan 2006", "2 January 2006", "Jan 2, 2006", "January 2, 2006", "Jan 2 2006", "2-Jan-2006",
		"Mon, 2 Jan 2006", "Mon Jan 2 2006", "2006年1月2日", "2006-1-2", "2006/1/2",
	}
	spelledClocks = []string{"", " 15:04:05", " 15:04", " 3:04:05 PM", " 3:04 PM", "T150405", "150405"}
	spelledZones  = []string{"", "Z07:00", " Z07:00", " Z0700", "Z0700", " GMT", " UTC"}
	yearLast      = regexp.MustCompile(`^\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}\b`)
)

// parseSpelled reads the less common spellings that have only one meaning.
func parseSpelled(s []byte) (dateTime, error) {
	if yearLast.Match(s) {
		return dateTime{}, errDayMonth
	}
	if len(s) > longestSpelling {
		return dateTime{}, errNotDate
	}
	text := strings.ToUpper(string(s)) // Go matches the names of months in any case, but PM only in this one.
	for _, date := range spelledDates {
		var mismatch *time.ParseError
		if _, err := time.Parse(date, text); errors.As(err, &mismatch) && mismatch.LayoutElem != "" {
			continue
		}
		for _, clock := range spelledClocks {
			for z, zone := range spelledZones {
				if t, err := time.Parse(date+clock+zone, text); err == nil {
					_, offset := t.Zone()
					return dateTime{wall: t.UnixMicro() + int64(offset)*1e6, offset: int64(offset), zoned: z > 0}, nil
				}
			}
		}
	}
	return dateTime{}, errNotDate
}

// ParseInstant reads a timestamp as microseconds since 1970, taking one with no offset to be in zone.
func ParseInstant(s []byte, zone *time.Location) (int64, error) {
	m, err := parseDateTime(s)
	if err != nil || m.zoned || zone == time.UTC {
		return m.wall - m.offset*1e6, err
	}
	// The offsets in force a day before and a day after are the only ones that the reading can have.
	early, late := offsetAt(zone, m.wall-microsPerDay), offsetAt(zone, m.wall+microsPerDay)
	fitsEarly, fitsLate := offsetAt(zone, m.wall-early*1e6) == early, offsetAt(zone, m.wall-late*1e6) == late
	switch {
	case fitsEarly && fitsLate && early != late:
		return 0, fmt.Errorf("clocks in %s (`timezone`) showed that time twice; add its offset", zone)
	case fitsEarly:
		return m.wall - early*1e6, nil
	case fitsLate:
		return m.wall - late*1e6, nil
	}
	return 0, fmt.Errorf("clocks in %s (`timezone`) skipped that time; add its offset", zone)
}

func offsetAt(zone *time.Location, micros int64) int64 {
	_, offset := time.UnixMicro(micros).In(zone).Zone()
	return int64(offset)
}

// parseWallClock reads a zone-less timestamp. An offset is let pass only if it says nothing new.
func parseWallClock(s []byte, zone *time.Location) (int64, error) {
	m, err := parseDateTime(s)
	if err == nil && m.offset != 0 && m.offset != offsetAt(zone, m.wall-m.offset*1e6) {
		err = errors.New("its offset would be lost; declare the column as TIMESTAMP_LTZ, or set `timezone` to the values' zone")
	}
	return m.wall, err
}

func parseDate(s []byte) (int64, error) {
	m, err := parseDateTime(s)
	if err == nil && m.wall%microsPerDay != 0 {
		err = errors.New("its time of day would be lost")
	}
	return m.wall / microsPerDay, err
}

// parseEpochDay reads a count of days since 1970 that falls within the years 1 to 9999.
func parseEpochDay(s []byte) (int64, error) {
	days, err := ParseInt(s)
	if err == nil && (days < -719162 || days > 2932896) {
		return parseDate(s)
	}
	return days, err
}

func parseClock(s []byte) (int64, error) {
	c := cursor{s: bytes.TrimSuffix(s, []byte("Z"))}
	micros := c.clock()
	if !c.bad && len(c.s) == 0 {
		return micros, nil
	}
	for _, layout := range [...]string{"3:04:05 PM", "3:04 PM"} {
		if t, err := time.Parse(time.DateOnly+" "+layout, "1970-01-01 "+strings.ToUpper(string(s))); err == nil {
			return t.UnixMicro(), nil
		}
	}
	return 0, errNotClock
}

// parseEpoch reads a count since 1970 whose size shows its unit: each unit's range covers 1973 to 2286.
// Zero is the same in all of them.
func parseEpoch(s []byte) (int64, error) {
	// Whole seconds, milliseconds and microseconds of our own time have 10, 13 and 16 digits.
	if count, ok := shortInt(s); ok && count > 0 && (len(s) == 10 || len(s) == 13 || len(s) == 16) {
		return count * powersOfTen[16-len(s)], nil
	}
	n, ok := parseNumber(s)
	if !ok {
		return 0, errNotNumber
	}
	switch size := n.digits() + n.exponent; {
	case n.digits() == 0, size == 9 || size == 10:
		if n.exponent < -6 && len(n.fraction) >= -6-n.exponent {
			n.fraction, n.exponent = n.fraction[:len(n.fraction)+6+n.exponent], -6
		}
		value, _, err := n.unscaled(6)
		return int64(value.LowBits()), err
	case size == 12 && spellsDate(s, "200601021504"):
		return 0, errEpochOrDate
	case size == 12 || size == 13:
		return parseScaled(s, 3)
	case size == 15 || size == 16:
		return parseScaled(s, 0)
	case size >= 18:
		nanos, err := parseScaled(s, 0)
		return time.Unix(0, nanos).UnixMicro(), err
	}
	return 0, errEpochUnit
}

// isCount reports whether a timestamp counts from 1970. Eight and fourteen digits in a string spell a date.
func isCount(text []byte, quoted bool) bool {
	digits, _ := leadingDigits(text)
	return !quoted || len(digits) > 8 && len(digits) != 14
}
