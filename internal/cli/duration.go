package cli

import (
	"errors"
	"strconv"
	"time"

	"xops/internal/base/lazy"
)

var (
	daysOrWeeks = lazy.Compile(`[0-9.]+[dw]`)
	hoursInUnit = map[byte]float64{'d': 24, 'w': 7 * 24}
)

// parseDuration is time.ParseDuration with days and weeks, as in 1d12h. Every
// flag that takes a duration uses it.
func parseDuration(s string) (time.Duration, error) {
	inHours := daysOrWeeks.ReplaceAllStringFunc(s, func(term string) string {
		unitAt := len(term) - 1
		count, err := strconv.ParseFloat(term[:unitAt], 64)
		if err != nil {
			return term // which is refused below
		}
		return strconv.FormatFloat(count*hoursInUnit[term[unitAt]], 'f', -1, 64) + "h"
	})
	d, err := time.ParseDuration(inHours)
	if err != nil {
		return 0, errors.New("use a duration such as 90s, 15m, 2h, 1d or 2w")
	}
	return d, nil
}

// parseTime takes a time ago, a date or an RFC 3339 time.
func parseTime(s string, now time.Time) (time.Time, error) {
	if ago, err := parseDuration(s); err == nil {
		return now.Add(-ago.Abs()), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, s); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("use a time ago such as 90m, 1d or 2w, " +
		"a UTC date such as 2027-01-31, or 2027-01-31T08:00:00Z")
}

func (f *flags) timeVar(t *time.Time, name, usage string) {
	f.Func(name, usage, func(value string) (err error) {
		*t, err = parseTime(value, time.Now())
		return err
	})
}
