package council

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnAddressThatHangsHoldsUpALookOnlySoLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		call := Caller(func(ctx context.Context, address string, _ []byte) ([]byte, error) {
			switch address {
			case "member":
				return encode(reply{Name: "b", Cluster: "c"}), nil
			case "self":
				return encode(reply{Name: "a", Forming: true}), nil
			}
			<-ctx.Done()
			return nil, net.ErrClosed
		})
		start := time.Now()
		members, err := call.Discover(t.Context(), []string{"self", "frozen", "member"}, "a")
		if took := time.Since(start); err != nil || !slices.Equal(members, []string{"member"}) || took > time.Second {
			t.Errorf("beside a member, it gives %v and %v after %v", members, err, took)
		}
		start = time.Now()
		_, err = call.Discover(t.Context(), []string{"self", "frozen"}, "a")
		if took := time.Since(start); !strings.Contains(fmt.Sprint(err), "frozen: it does not answer") || took > 15*time.Second {
			t.Errorf("with no member, it gives %v after %v", err, took)
		}
	})
}
