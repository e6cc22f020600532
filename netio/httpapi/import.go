package httpapi

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"mime/multipart"

	"github.com/lepusmq/lepus/netio/definitions"
)

func (c *call) importDefinitions() (any, error) {
	text, err := c.upload()
	if err != nil {
		return nil, err
	}
	c.edits.Lock()
	defer c.edits.Unlock()
	return noContent, definitions.Import(c.Engine, text, c.arg("vhost"), c.Settings.PasswordHashing, c.Log.With("user", c.user.Name))
}

func (c *call) reviewDefinitions() (any, error) {
	text, err := c.upload()
	if err != nil {
		return nil, err
	}
	return definitions.Review(c.state, text, c.Settings.PasswordHashing)
}

// upload returns the body or, if that is a form, its part named "file".
func (c *call) upload() (text []byte, err error) {
	if c.private {
		text, err = definitions.Read(c.r.Body)
	} else if text, err = c.body(); err != nil {
		return nil, err
	} else if kind, parameters, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type")); kind == "multipart/form-data" {
		text, err = filePart(multipart.NewReader(bytes.NewReader(text), parameters["boundary"]))
	}
	if err != nil {
		return nil, badRequest("%s", err)
	}
	return text, nil
}

func filePart(form *multipart.Reader) ([]byte, error) {
	for {
		switch part, err := form.NextPart(); {
		case errors.Is(err, io.EOF):
			return nil, errors.New("the form has no part named 'file'")
		case err != nil:
			return nil, errors.New("the form is malformed")
		case part.FormName() == "file":
			return io.ReadAll(part)
		}
	}
}
