package httpapi

import (
	"context"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/lepusmq/lepus/engine/meta"
)

// A room bounds the memory that requests of one kind hold together, until their answers have left.
type room struct {
	size int64
	*semaphore.Weighted
}

func newRoom(size int64) room { return room{size, semaphore.NewWeighted(size)} }

// enter waits for part of the room, or for all of it if the part is larger.
func (r room) enter(ctx context.Context, part int64) (leave func(), err error) {
	part = min(part, r.size)
	ctx, cancel := context.WithTimeout(ctx, transferTime/4*3)
	defer cancel()
	if r.Acquire(ctx, part) != nil {
		return nil, meta.Errorf(meta.Exhausted, "too many large requests at once")
	}
	return func() { r.Release(part) }, nil
}

type rooms struct {
	// bodies has the bytes of large bodies. Decoding one takes several times its size.
	bodies room
	// copies has a place for each answer with messages in it.
	copies room
	// listings has, for each request that reads, all the bytes of the broker's objects. A list takes a small part of those.
	listings room
	// scrapes has a place for each aggregated one.
	scrapes room
	// objectScrapes is like listings. It is apart since they need no login, and take twice as much as the objects.
	objectScrapes room
}

func newRooms(totalMemory int64) *rooms {
	return &rooms{
		bodies: newRoom(totalMemory / 32), copies: newRoom(min(max(totalMemory/(256<<20), 1), 4)), listings: newRoom(totalMemory),
		scrapes: newRoom(mostScrapes), objectScrapes: newRoom(totalMemory / 16),
	}
}

// mostScrapes of either kind are under way at once.
const mostScrapes = 8

func (r *rooms) enterScrape(ctx context.Context, v view, objectBytes int64) (leave func(), err error) {
	if v == aggregated {
		return r.scrapes.enter(ctx, 1)
	}
	return r.objectScrapes.enter(ctx, max(objectBytes, r.objectScrapes.size/mostScrapes))
}

// await holds part of a room until [call.leaveRooms].
func (c *call) await(r room, part int64) error {
	leave, err := r.enter(c.ctx, part)
	if err == nil {
		c.leave = append(c.leave, leave)
	}
	return err
}

func (c *call) leaveRooms() {
	for _, leave := range c.leave {
		leave()
	}
}

// mayList leaves out what needs no login and the health checks, which must not wait for slow
// readers, and peeks, which would hold their part while they wait for a room of their own.
func (r *route) mayList() bool {
	path, reads := strings.CutPrefix(r.pattern, "GET /api/")
	return reads && r.rule != nil && !strings.HasPrefix(path, "health") && !strings.HasPrefix(path, "aliveness") && !strings.HasSuffix(path, "/peek")
}
