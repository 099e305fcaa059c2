//go:build e2e

// Package web drives the page in Chromium.
package web

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

var shots = flag.String("shots", "", "save screenshots in this `folder`")

// patience is far beyond what any step needs on a busy machine.
const patience = 60 * time.Second

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tab fails its test at any script error, breach of the security policy, or request to another origin.
type tab struct {
	*testing.T
	ctx context.Context

	mu     sync.Mutex
	faults []string
}

func openTab(t *testing.T, origin string) *tab {
	program, err := exec.LookPath("chromium")
	must(t, err)
	options := []chromedp.ExecAllocatorOption{chromedp.ExecPath(program), chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")}
	for _, name := range []string{"headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking",
		"disable-component-update", "disable-sync", "disable-dev-shm-usage", "hide-scrollbars"} {
		options = append(options, chromedp.Flag(name, true))
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	b := &tab{T: t}
	b.ctx, _ = chromedp.NewContext(allocator)
	must(t, chromedp.Listen(b.ctx, func(event any) {
		b.mu.Lock()
		defer b.mu.Unlock()
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			b.faults = append(b.faults, (&chromedp.ExceptionError{ExceptionDetails: e.ExceptionDetails}).Error())
		case *log.EventEntryAdded:
			if e.Entry.Level == log.EntryLevelError && e.Entry.Source != log.EntrySourceNetwork {
				b.faults = append(b.faults, e.Entry.Text)
			}
		case *network.EventRequestWillBeSent:
			if url := e.Request.URL; !strings.HasPrefix(url, origin+"/") || strings.Contains(url, "lb_") {
				b.faults = append(b.faults, "request for "+url)
			}
		}
	}))
	t.Cleanup(func() {
		must(t, chromedp.Cancel(b.ctx))
		b.mu.Lock()
		defer b.mu.Unlock()
		if len(b.faults) > 0 {
			t.Errorf("the browser reports:\n%s", strings.Join(b.faults, "\n"))
		}
	})
	b.resize(1440, 980)
	b.prefer("light")
	return b
}

func run[T any](b *tab, action chromedp.Action[T]) T {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	out, err := chromedp.Run(ctx, action)
	must(b.T, err)
	return out
}

func (b *tab) do(action chromedp.Action[chromedp.Void]) { run(b, action) }

func (b *tab) visit(url string)           { b.do(chromedp.Navigate(url)) }
func (b *tab) press(keys string)          { b.do(chromedp.KeyEvent(keys)) }
func (b *tab) resize(width, height int64) { b.do(chromedp.EmulateViewport(width, height)) }

func (b *tab) scrollToTop() { b.do(chromedp.Evaluate[chromedp.Void]("scrollTo(0, 0)")) }

// goToFilter sends "/" as a keyboard does. press would type it too, whatever the page says.
func (b *tab) goToFilter() {
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: "/", Text: "/"})
	must(b.T, err)
}

func (b *tab) prefer(scheme string) {
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia,
		emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	must(b.T, err)
}

func eval[T any](b *tab, format string, args ...any) T {
	b.Helper()
	return run(b, chromedp.Evaluate[T](fmt.Sprintf(format, args...)))
}

// text is what a visitor can read in the first element that a selector finds.
func (b *tab) text(selector string) string {
	return strings.Join(strings.Fields(eval[string](b, `document.querySelector(%q)?.innerText ?? ""`, selector)), " ")
}

func (b *tab) await(what string, holds func() bool) {
	b.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("never saw %s; the page reads:\n%.3000s", what, b.text("body"))
		}
	}
}

// see waits until an element has each of the texts.
func (b *tab) see(selector string, texts ...string) {
	b.Helper()
	for _, want := range texts {
		b.await(fmt.Sprintf("%q in %s", want, selector), func() bool { return strings.Contains(b.text(selector), want) })
	}
}

// record keeps every text that some elements show from now on, so that a slow test cannot miss one that passes.
func (b *tab) record(selectors string) (shown func() string) {
	eval[bool](b, `window.shown = new Set();
		new MutationObserver(() => document.querySelectorAll(%q).forEach((el) => shown.add(el.innerText.replace(/\s+/g, " "))))
			.observe(document.body, {subtree: true, childList: true, characterData: true});
		true`, selectors)
	return func() string { return eval[string](b, `[...shown].join("\n")`) }
}

func (b *tab) focused(selector string) bool {
	return eval[bool](b, `document.activeElement.matches(%q)`, selector)
}

// tabTo presses Tab until an element has the focus.
func (b *tab) tabTo(selector string) {
	b.Helper()
	for range 150 {
		if b.press("\t"); b.focused(selector) {
			return
		}
	}
	b.Fatalf("Tab never reaches %s", selector)
}

func (b *tab) click(selector string) {
	b.Helper()
	b.await(selector, func() bool {
		return eval[bool](b, `(el => Boolean(el && (el.click(), true)))(document.querySelector(%q))`, selector)
	})
}

// shoot saves the window, or with whole the entire page.
func (b *tab) shoot(name string, whole bool) {
	b.Helper()
	if eval[bool](b, `document.documentElement.scrollWidth > innerWidth`) {
		b.Errorf("%s: the page is wider than the window", name)
	}
	if *shots == "" {
		return
	}
	capture := chromedp.CaptureScreenshot()
	if whole {
		b.scrollToTop()
		capture = chromedp.FullScreenshot(100)
	}
	must(b.T, os.WriteFile(filepath.Join(*shots, name+".png"), run(b, capture), 0o644))
}
