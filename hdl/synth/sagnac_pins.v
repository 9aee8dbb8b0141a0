// The correlator as a whole chip, for the synthesis report only. A register on every port lets
// timing analysis see the paths through the ports. The thresholds shift in, to save pins.
`timescale 1ns / 1ps
`default_nettype none

module sagnac_pins #(
    parameter integer SAMPLE_WIDTH = 16,
    parameter integer WINDOW       = 10000,
    parameter integer MAX_LAG      = 128,
    parameter integer MULTIPLIERS  = 20
) (
    input  wire                      clk,
    input  wire                      threshold_bit,
    input  wire [2*SAMPLE_WIDTH+3:0] inputs,
    output reg  [             130:0] outputs
);
  reg [22:0] min_peak, max_rival;
  reg [SAMPLE_WIDTH-1:0] sagnac, otdr;
  reg rst, sagnac_valid, otdr_valid, result_ready;
  wire sagnac_ready, otdr_ready, result_valid;
  wire [127:0] result;

  always @(posedge clk) begin
    {min_peak, max_rival} <= {min_peak[21:0], max_rival, threshold_bit};
    {rst, sagnac, sagnac_valid, otdr, otdr_valid, result_ready} <= inputs;
    outputs <= {sagnac_ready, otdr_ready, result, result_valid};
  end

  sagnac_correlator #(
      .SAMPLE_WIDTH(SAMPLE_WIDTH), .WINDOW(WINDOW), .MAX_LAG(MAX_LAG), .MULTIPLIERS(MULTIPLIERS)
  ) core (
      .clk(clk), .rst(rst), .min_peak(min_peak), .max_rival(max_rival),
      .s_axis_sagnac_tdata(sagnac), .s_axis_sagnac_tvalid(sagnac_valid),
      .s_axis_sagnac_tready(sagnac_ready),
      .s_axis_otdr_tdata(otdr), .s_axis_otdr_tvalid(otdr_valid), .s_axis_otdr_tready(otdr_ready),
      .m_axis_result_tdata(result), .m_axis_result_tvalid(result_valid),
      .m_axis_result_tready(result_ready)
  );
endmodule

`default_nettype wire
