//go:build unix

package files

import (
	"testing"
	"testing/synctest"
)

func TestASetThatExpiresTwiceClosesOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cache channelCache
		set := cache.replace(channelKey{})
		defer close(set.ready)
		cache.expire(channelKey{}, set)
		cache.expire(channelKey{}, set)
		// Each close starts by receiving from ready.
		closes := 0
		for range 2 {
			synctest.Wait()
			select {
			case set.ready <- struct{}{}:
				closes++
			default:
			}
		}
		if closes != 1 {
			t.Errorf("the set was closed %d times, want once", closes)
		}
	})
}
